add_executable(startup_app ${PROJECT_SOURCE_DIR}/fixtures/startup/app.c)
set_target_properties(startup_app PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/fixtures)
target_link_libraries(startup_app PRIVATE Threads::Threads)
tinyprof_test(rounds_test LINK runner_rounds DEPENDS tinyprof-run tinyprof-analyze startup_app)
