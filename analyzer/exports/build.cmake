include(${PROJECT_SOURCE_DIR}/web/web.cmake)
target_sources(tinyprof_analyzer PRIVATE ${TINYPROF_WEB_BUNDLE})
set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/html/bundle.cpp PROPERTIES
  OBJECT_DEPENDS "${TINYPROF_WEB_BUNDLE}"
  COMPILE_DEFINITIONS "BUNDLE_DIR=\"${TINYPROF_WEB_DIR}/dist\""
  COMPILE_OPTIONS -fno-lto) # The symbols of top-level assembly are lost to link-time optimisation.

target_include_directories(tinyprof_analyzer SYSTEM PRIVATE ${PROTOZERO_INCLUDE_DIR})
target_link_libraries(tinyprof_analyzer PUBLIC absl::strings nlohmann_json::nlohmann_json PkgConfig::zstd ZLIB::ZLIB)
