# In order: a folder uses only those above it.
tinyprof_folder(definitions USES shared/base shared/ledger/model shared/ledger/files shared/symbols
  LINK absl::flat_hash_map)
tinyprof_folder(replay USES definitions shared/arch shared/base shared/ledger/model shared/ledger/io shared/ledger/packed
  shared/ledger/files shared/metrics shared/checkpoint shared/attribution)
tinyprof_folder(render USES shared/freestanding shared/base shared/ledger/io LINK PkgConfig::deflate PkgConfig::zstd)
tinyprof_folder(costs USES replay render shared/freestanding shared/base shared/metrics shared/checkpoint LINK protozero)
tinyprof_folder(roots USES definitions replay render costs shared/base shared/ledger/model LINK absl::inlined_vector)
tinyprof_folder(attribution USES definitions replay render costs shared/protocol shared/base shared/ledger/model shared/symbols
  shared/attribution LINK absl::flat_hash_set absl::strings)
tinyprof_folder(resident USES replay costs attribution shared/freestanding shared/base shared/ledger/model
  shared/metrics shared/attribution)
tinyprof_folder(recording USES replay render costs shared/base shared/ledger/model shared/metrics shared/checkpoint
  shared/attribution)
tinyprof_folder(figures USES replay render costs attribution resident recording shared/base shared/metrics shared/attribution)
tinyprof_folder(stack_model USES replay costs attribution shared/ledger/model)
tinyprof_folder(commands USES render costs attribution resident figures shared/base shared/ledger/model
  shared/attribution)
tinyprof_folder(commands/v3 USES replay render costs roots attribution figures shared/base shared/ledger/model)
tinyprof_folder(commands/compare USES render costs roots attribution recording figures shared/freestanding
  shared/base shared/ledger/model shared/attribution LINK absl::strings nlohmann_json::nlohmann_json)
tinyprof_folder(watch USES replay render costs attribution recording shared/freestanding shared/base shared/metrics
  shared/checkpoint shared/attribution LINK PkgConfig::ncurses)
tinyprof_folder(exports USES render costs attribution recording figures shared/base shared/ledger/files LINK protozero)
tinyprof_folder(exports/html USES render costs roots attribution resident figures stack_model commands/compare exports
  shared/base LINK absl::strings nlohmann_json::nlohmann_json)
tinyprof_folder(exports/perfetto USES replay render costs attribution figures exports shared/base shared/ledger/model
  shared/checkpoint LINK protozero)
tinyprof_folder(cli USES recording figures commands commands/v3 commands/compare watch exports exports/html
  exports/perfetto shared/base LINK CLI11::CLI11)

include(${PROJECT_SOURCE_DIR}/web/web.cmake)
target_sources(analyzer_exports_html PRIVATE ${TINYPROF_WEB_BUNDLE})
set_source_files_properties(exports/html/document.cpp PROPERTIES
  OBJECT_DEPENDS "${TINYPROF_WEB_BUNDLE}"
  COMPILE_DEFINITIONS "BUNDLE_DIR=\"${TINYPROF_WEB_DIR}/dist\""
  COMPILE_OPTIONS -fno-lto) # The symbols of top-level assembly are lost to link-time optimisation.

add_executable(tinyprof-analyze main.cpp)
target_compile_options(tinyprof-analyze PRIVATE ${TINYPROF_WARNINGS})
target_link_libraries(tinyprof-analyze PRIVATE analyzer_cli)
if(NOT TINYPROF_SANITIZE) # A sanitizer brings its own heap.
  target_sources(tinyprof-analyze PRIVATE heap.cpp)
  target_link_libraries(tinyprof-analyze PRIVATE ${MIMALLOC_LIBRARY})
endif()
install(TARGETS tinyprof-analyze RUNTIME DESTINATION bin)
