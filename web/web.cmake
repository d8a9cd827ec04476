# Bundles the page in the build tree. The bundle's files always come to exist, so that a build without npm goes on.
option(TINYPROF_WEB "Bundle the web page, with npm" ON)

set(TINYPROF_WEB_DIR ${PROJECT_BINARY_DIR}/web)
set(TINYPROF_WEB_BUNDLE
  ${TINYPROF_WEB_DIR}/dist/page.js ${TINYPROF_WEB_DIR}/dist/page.css ${TINYPROF_WEB_DIR}/dist/missing.txt)

# Configuring again is the way to have another try, as after installing npm.
if(EXISTS ${TINYPROF_WEB_DIR}/dist/missing.txt)
  file(SIZE ${TINYPROF_WEB_DIR}/dist/missing.txt missing_size)
  if(TINYPROF_WEB AND missing_size GREATER 0)
    file(REMOVE ${TINYPROF_WEB_BUNDLE})
  endif()
endif()

set(web_source ${CMAKE_CURRENT_LIST_DIR})
file(GLOB_RECURSE web_inputs CONFIGURE_DEPENDS ${web_source}/src/* ${web_source}/tools/*)
list(APPEND web_inputs ${web_source}/package.json ${web_source}/package-lock.json ${web_source}/tsconfig.json)
add_custom_command(OUTPUT ${TINYPROF_WEB_BUNDLE}
  COMMAND ${CMAKE_COMMAND} -DWORK=${TINYPROF_WEB_DIR} -DENABLED=${TINYPROF_WEB} -DWITH_TOOLS=${TINYPROF_TESTS}
          -P ${web_source}/bundle.cmake
  DEPENDS ${web_inputs} ${web_source}/bundle.cmake
  COMMENT "Bundling the web page"
  VERBATIM)
