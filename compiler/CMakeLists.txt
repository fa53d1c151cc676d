find_package(cereal REQUIRED)
find_package(EXPAT 2.4 REQUIRED) # the first to bound the expansion of entities
find_package(hwy REQUIRED)
find_package(Iconv REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(pugixml REQUIRED)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(sepset_compiler STATIC ${sources})
sepset_warnings(sepset_compiler)
sepset_unit_per_folder(sepset_compiler)
target_link_libraries(sepset_compiler
  PUBLIC sepset_runtime
  PRIVATE sepset_grammar EXPAT::EXPAT fmt::fmt hwy::hwy Iconv::Iconv nlohmann_json::nlohmann_json
          pugixml::pugixml $<BUILD_INTERFACE:cereal::cereal>)
include(data/Libraries.cmake)
