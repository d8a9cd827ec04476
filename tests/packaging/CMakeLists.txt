# These are shell scripts. The slow one, git-url, is a step of scripts/test, whose compiler cache it needs.
foreach(script IN ITEMS deb tarball find-package help manual)
  add_test(NAME Packaging.${script} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  set_tests_properties(Packaging.${script} PROPERTIES
    ENVIRONMENT "SOURCE=${PROJECT_SOURCE_DIR};BUILD=${PROJECT_BINARY_DIR}"
    RESOURCE_LOCK install_manifest TIMEOUT 600)
endforeach()
