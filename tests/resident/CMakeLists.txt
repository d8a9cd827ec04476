add_executable(known_rss ${PROJECT_SOURCE_DIR}/fixtures/resident/known_rss.c)
set_target_properties(known_rss PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_include_directories(known_rss PRIVATE ${PROJECT_SOURCE_DIR}/include)
target_compile_options(known_rss PRIVATE -O1 -g -fno-builtin -fno-sanitize=all)
target_link_libraries(known_rss PRIVATE Threads::Threads)

tinyprof_test(resident_test
  LINK analyzer_resident runner_resident
  DEPENDS known_rss tinyprof-run tinyprof-analyze tinyprof_agent attach_fixtures)
