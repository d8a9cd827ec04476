set(environment "SOURCE=${PROJECT_SOURCE_DIR};BUILD=${PROJECT_BINARY_DIR}")

# These are shell scripts. The slow one, git-url, is a step of scripts/test, whose compiler cache it needs.
foreach(script IN ITEMS deb tarball tarball-old-root unbuildable find-package help docs-rules)
  add_test(NAME Packaging.${script} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${script})
  set_tests_properties(Packaging.${script} PROPERTIES
    ENVIRONMENT "${environment}" RESOURCE_LOCK install_manifest TIMEOUT 600)
endforeach()

file(GLOB_RECURSE pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
foreach(page IN LISTS pages ITEMS ${PROJECT_SOURCE_DIR}/README.md)
  file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR} ${page})
  add_test(NAME Packaging.${name} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/docs-page ${page})
  set_tests_properties(Packaging.${name} PROPERTIES ENVIRONMENT "${environment}" TIMEOUT 600)
endforeach()
