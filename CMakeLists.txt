cmake_minimum_required(VERSION 3.25)
project(Sepset VERSION 0.1.0 LANGUAGES C CXX
        DESCRIPTION "A language, compiler and runtime for probabilistic graphical models")

option(SEPSET_TESTS "Build the tests" ON)
option(SEPSET_BENCHMARKS "Build the benchmarks" ON)
option(SEPSET_PYTHON_PACKAGE "Build the Python package, if pybind11 is there" ON)
option(SEPSET_FUZZ "Build the fuzzer (needs Clang; see fuzz/run)" OFF)
option(SEPSET_WERROR "Treat compiler warnings as errors" OFF)
option(SEPSET_UNITY "Compile each folder as one unit: quicker from nothing, slower after an edit" OFF)
set(SEPSET_SANITIZE "" CACHE STRING "Sanitizers, such as address,undefined")

include(cmake/Toolchain.cmake)

add_subdirectory(runtime)
add_subdirectory(grammar)
add_subdirectory(compiler)
add_subdirectory(cli)
# Python would have to be started with a sanitizer's library.
if(SEPSET_PYTHON_PACKAGE AND NOT SEPSET_SANITIZE)
  add_subdirectory(python)
endif()

if(SEPSET_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
if(SEPSET_BENCHMARKS)
  add_subdirectory(bench)
endif()
if(SEPSET_FUZZ OR SEPSET_TESTS)
  add_subdirectory(fuzz)
endif()

include(cmake/Install.cmake)
