find_package(Eigen3 REQUIRED NO_MODULE)
find_package(hwy REQUIRED)
find_package(TBB REQUIRED)
find_path(BOOST_MATH_INCLUDE_DIR boost/math/special_functions/gamma.hpp REQUIRED)
find_path(CADICAL_INCLUDE_DIR cadical.hpp REQUIRED)
find_library(CADICAL_LIBRARY cadical REQUIRED)
find_path(LBFGS_INCLUDE_DIR lbfgs.h REQUIRED)
find_library(LBFGS_LIBRARY lbfgs REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(sepset_runtime STATIC ${sources})
sepset_warnings(sepset_runtime)
sepset_unit_per_folder(sepset_runtime)
target_compile_features(sepset_runtime PUBLIC cxx_std_20)
target_include_directories(sepset_runtime PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}>)
target_include_directories(sepset_runtime SYSTEM PRIVATE ${BOOST_MATH_INCLUDE_DIR} ${CADICAL_INCLUDE_DIR}
                           ${LBFGS_INCLUDE_DIR})
target_link_libraries(sepset_runtime PRIVATE $<BUILD_INTERFACE:Eigen3::Eigen> fmt::fmt hwy::hwy TBB::tbb
                      ${CADICAL_LIBRARY} ${LBFGS_LIBRARY})

# Each Highway target compiles the kernels once more: keep AVX-512, AVX2 and the portable one.
target_compile_definitions(sepset_runtime PUBLIC
  "$<BUILD_INTERFACE:HWY_DISABLED_TARGETS=(HWY_SSSE3|HWY_SSE4)>")
