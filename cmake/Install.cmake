# The program, its examples and manuals, the library as a CMake package, and the .deb of them all.
include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

# Libraries from outside the system's folders, as in a conda environment, are found again.
set_target_properties(sepset PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS sepset)
install(DIRECTORY models schema editors DESTINATION ${CMAKE_INSTALL_DATADIR}/sepset
        PATTERN node_modules EXCLUDE)
install(FILES README.md CHANGELOG.md LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/sepset)
install(DIRECTORY docs DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/sepset)

# The program writes these from its own argument definitions.
function(install_manual kind file folder)
  set(path ${PROJECT_BINARY_DIR}/manual/${file})
  file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/manual)
  install(CODE "execute_process(COMMAND \"$<TARGET_FILE:sepset>\" manual ${kind}
                                OUTPUT_FILE \"${path}\" COMMAND_ERROR_IS_FATAL ANY)")
  install(FILES ${path} DESTINATION ${folder})
endfunction()
install_manual(man sepset.1 ${CMAKE_INSTALL_MANDIR}/man1)
install_manual(bash sepset ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
install_manual(zsh _sepset ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions)
install_manual(fish sepset.fish ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)

set(headers ${CMAKE_INSTALL_INCLUDEDIR}/sepset)
set(package ${CMAKE_INSTALL_LIBDIR}/cmake/Sepset)
foreach(part compiler runtime grammar)
  set_target_properties(sepset_${part} PROPERTIES EXPORT_NAME ${part} POSITION_INDEPENDENT_CODE ON)
  # Without this, position-independent code could not inline its own exported functions.
  target_compile_options(sepset_${part} PRIVATE -fno-semantic-interposition)
  install(TARGETS sepset_${part} EXPORT Sepset INCLUDES DESTINATION ${headers})
endforeach()
install(FILES compiler/api/sepset.hpp DESTINATION ${headers})
# The API and what it includes. The command uses no other header: tests/install/run checks that.
function(install_headers folder)
  list(TRANSFORM ARGN REPLACE .+ ${folder}/\\0.hpp OUTPUT_VARIABLE files)
  install(FILES ${files} DESTINATION ${headers}/${folder})
endfunction()
install_headers(compiler/api analysis cases comparison fitting program query_plan results sepset writers)
install_headers(compiler/api case_tests effect structure sweep)
install_headers(compiler/api case_table input_files layer requests shared_program source_edits)
install_headers(compiler/api/regression expected_file junit)
install_headers(compiler/causality findings)
install_headers(compiler/checking options)
install_headers(compiler/data columns files records)
install_headers(compiler/diagnostics costly_term diagnostic phrases source utf8)
install_headers(compiler/editing document)
install_headers(compiler/formats formats)
install_headers(compiler/independence overview separation)
install_headers(compiler/model domain evidence model query)
install_headers(compiler/pictures picture)
install_headers(compiler/queries kinds)
install_headers(compiler/syntax format quote)
install_headers(runtime options task)
install_headers(runtime/dispatch engines solve)
install_headers(runtime/graph factor_graph gaussian_pairs grid ids index_column tables)
install_headers(runtime/learning estimate parameter_block)
install_headers(runtime/learning/structure settings test_result)
install_headers(runtime/support buffer context function_ref memory no_answer units vocabulary)
install(EXPORT Sepset NAMESPACE Sepset:: FILE SepsetTargets.cmake DESTINATION ${package})
write_basic_package_version_file(SepsetConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(FILES cmake/SepsetConfig.cmake ${PROJECT_BINARY_DIR}/SepsetConfigVersion.cmake
        DESTINATION ${package})
install(DIRECTORY examples DESTINATION ${CMAKE_INSTALL_DATADIR}/sepset)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_NAME sepset)
set(CPACK_PACKAGE_CONTACT "The Sepset maintainers")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS graphviz)
# What linking the static library takes.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libantlr4-runtime-dev, libcadical-dev, \
libexif-dev, libexpat1-dev, libfmt-dev, \
libhwy-dev, libjpeg-dev, liblbfgs-dev, libpng-dev, libpugixml-dev, libtbb-dev, libutf8proc-dev, \
nlohmann-json3-dev, zlib1g-dev")
include(CPack)
