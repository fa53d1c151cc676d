# Leaves the package in python/sepset below the build folder.
set(Python_FIND_UNVERSIONED_NAMES FIRST)
find_package(Python 3.11 QUIET COMPONENTS Interpreter Development.Module)
if(Python_FOUND)
  find_package(pybind11 2.10 CONFIG QUIET)
endif()
if(NOT Python_FOUND OR NOT pybind11_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "The package needs pybind11 and the headers of Python 3.11 or later")
  endif()
  message(STATUS "The Python package is left out: it needs pybind11 and Python's headers")
  return()
endif()

file(GLOB sources CONFIGURE_DEPENDS bindings/*.cpp)
pybind11_add_module(sepset_python MODULE NO_EXTRAS ${sources})
sepset_warnings(sepset_python)
# pybind11's headers take most of the time, so they are read once.
set_target_properties(sepset_python PROPERTIES UNITY_BUILD ON OUTPUT_NAME _core
  LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/sepset INSTALL_RPATH_USE_LINK_PATH ON
  PYTHON_ABI ${Python_SOABI})
target_compile_definitions(sepset_python PRIVATE SEPSET_VERSION="${PROJECT_VERSION}")
target_compile_options(sepset_python PRIVATE -O1)
target_link_libraries(sepset_python PRIVATE sepset_compiler fmt::fmt)
if(NOT APPLE)
  # Another extension may have its own copy of a library that is linked in.
  target_link_options(sepset_python PRIVATE LINKER:--exclude-libs,ALL)
endif()

file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} sepset/*.py sepset/*.pyi
     sepset/py.typed)
foreach(file ${files})
  add_custom_command(OUTPUT ${CMAKE_CURRENT_BINARY_DIR}/${file}
    COMMAND ${CMAKE_COMMAND} -E copy ${CMAKE_CURRENT_SOURCE_DIR}/${file} ${CMAKE_CURRENT_BINARY_DIR}/${file}
    DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${file} VERBATIM)
endforeach()
list(TRANSFORM files PREPEND ${CMAKE_CURRENT_BINARY_DIR}/)
add_custom_target(sepset_python_files DEPENDS ${files})
add_dependencies(sepset_python sepset_python_files)

if(SKBUILD)
  install(TARGETS sepset_python DESTINATION sepset COMPONENT wheel)
  install(TARGETS sepset DESTINATION ${SKBUILD_SCRIPTS_DIR} COMPONENT wheel)
endif()
