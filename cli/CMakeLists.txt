find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(pugixml REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(sepset ${sources})
sepset_warnings(sepset)
sepset_unit_per_folder(sepset)
set_target_properties(sepset PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
target_link_libraries(sepset PRIVATE sepset_compiler CLI11::CLI11 fmt::fmt
                      nlohmann_json::nlohmann_json pugixml::pugixml)
set_source_files_properties(arguments.cpp PROPERTIES
  COMPILE_DEFINITIONS SEPSET_VERSION="${PROJECT_VERSION}" COMPILE_OPTIONS -O1)
