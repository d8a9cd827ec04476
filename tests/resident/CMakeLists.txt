add_executable(known_rss ${PROJECT_SOURCE_DIR}/fixtures/resident/known_rss.c)
set_target_properties(known_rss PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_include_directories(known_rss PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(known_rss PRIVATE -O1 -g -fno-builtin -fno-sanitize=all)
target_link_libraries(known_rss PRIVATE Threads::Threads)

# jemalloc with the prefix that Rust's crate gives it, so that glibc's malloc stays.
set(prefixed_jemalloc ${PROJECT_SOURCE_DIR}/fixtures/resident/prefixed_jemalloc.sh)
add_custom_command(OUTPUT librjem.a DEPENDS ${prefixed_jemalloc} COMMAND bash ${prefixed_jemalloc} librjem.a)
function(heaps_fixture name)
  set(source ${PROJECT_SOURCE_DIR}/fixtures/resident/heaps.cpp)
  add_custom_command(OUTPUT ${name} DEPENDS ${source} librjem.a VERBATIM
    COMMAND ${CMAKE_CXX_COMPILER} -std=c++20 -O1 -g -fno-builtin -I${PROJECT_SOURCE_DIR}/include ${source} -o ${name} ${ARGN})
endfunction()
heaps_fixture(heaps_mimalloc)
heaps_fixture(heaps_jemalloc -DWITH_JEMALLOC librjem.a)
heaps_fixture(heaps_new -DWITH_NEW)
add_custom_target(heaps_fixtures DEPENDS heaps_mimalloc heaps_jemalloc heaps_new)

tinyprof_test(resident_test
  LINK analyzer_resident runner_glibc runner_resident
  DEPENDS known_rss heaps_fixtures tinyprof-run tinyprof-analyze tinyprof_agent attach_fixtures)
