# Programs to scan, with the flags that each test depends on and none of the build's own.
function(scan_fixture name source)
  set(source ${PROJECT_SOURCE_DIR}/fixtures/scan/${source})
  add_custom_command(OUTPUT ${name} DEPENDS ${source} VERBATIM
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -g -pthread ${source} -o ${name} ${ARGN})
  set(programs ${programs} ${name} PARENT_SCOPE)
endfunction()
scan_fixture(roots_O0 roots.cpp -O0)
scan_fixture(roots_O2 roots.cpp -O2)
scan_fixture(roots_built_in_jemalloc roots.cpp -O2 -l:libjemalloc_pic.a)
scan_fixture(roots_built_in_tcmalloc roots.cpp -O2 -l:libtcmalloc_minimal.a)
scan_fixture(roots_with_fiber roots.cpp -O2 -DWITH_FIBER)
scan_fixture(random_graph random_graph.cpp -O1)
scan_fixture(server server.cpp -O1)
add_custom_target(scan_fixtures DEPENDS ${programs})

tinyprof_test(scan_tests LINK runner_scan DEPENDS tinyprof-run tinyprof-analyze tinyprof_agent scan_fixtures attach_fixtures)

tinyprof_bench_test(Scan.AgreesWithMemcheckOnSixPrograms memcheck git perl sort zstd as ld)
