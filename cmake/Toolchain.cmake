# Language level, optimization, warnings and sanitizers, for every target.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE AND NOT CMAKE_CONFIGURATION_TYPES)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()

# A conda compiler must take its environment's headers, also where the system has the same ones.
if(DEFINED ENV{CONDA_PREFIX})
  cmake_path(SET conda "$ENV{CONDA_PREFIX}")
  cmake_path(IS_PREFIX conda "${CMAKE_CXX_COMPILER}" is_conda_compiler)
  if(is_conda_compiler)
    list(APPEND CMAKE_PREFIX_PATH "${conda}")
  endif()
endif()

# <fmt/core.h> is the light header in fmt 9; from 11 on it gives fmt::format only on request.
find_package(fmt REQUIRED)
if(fmt_VERSION VERSION_GREATER_EQUAL 11)
  add_compile_definitions(FMT_DEPRECATED_HEAVY_CORE)
endif()

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()

# Nothing reads errno after a maths call, and setting it keeps loops from being vectorized.
add_compile_options(-fno-math-errno)

if(SEPSET_SANITIZE)
  add_compile_options(-fsanitize=${SEPSET_SANITIZE} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${SEPSET_SANITIZE})
endif()

# For our own code; generated code is built without.
function(sepset_warnings target)
  target_compile_options(${target} PRIVATE -Wall -Wextra -Wshadow -Wno-missing-field-initializers
                         -Werror=switch # a table by cases must have every row
                         $<$<BOOL:${SEPSET_WERROR}>:-Werror>)
  if(CMAKE_CXX_COMPILER_ID STREQUAL GNU)
    # These fire inside the standard library once it is inlined (GCC bugs 105329 and 105562).
    target_compile_options(${target} PRIVATE -Wno-restrict -Wno-maybe-uninitialized)
    # The first takes each file of a unity build for a header; the second is bug 105329 again.
    target_compile_options(${target} PRIVATE
      "$<$<BOOL:${SEPSET_UNITY}>:-Wno-subobject-linkage;-Wno-stringop-overflow>")
  endif()
endfunction()

# With SEPSET_UNITY, each folder of a target is one unit with its subfolders, so their private names
# must differ.
# Highway includes a file of kernels once for each target, so that stays apart.
function(sepset_unit_per_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${SEPSET_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  list(FILTER sources EXCLUDE REGEX "kernels?\\.cpp$")
  foreach(source ${sources})
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(RELATIVE_PATH folder BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
    string(REGEX MATCH "^[^/]+(/engines/(gaussian|newton|mcmc.*)|/[^/]+)?" folder ${folder})
    string(MAKE_C_IDENTIFIER ${folder} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()
