# Always under ThreadSanitizer, and so with a build of its own of the library that it tests.
tinyprof_copy(rings_under_tsan runner_rings)
target_compile_options(rings_under_tsan PUBLIC -O1 -g -fno-sanitize=all -fsanitize=thread)
add_executable(ring_tests rings_test.cpp)
set_target_properties(ring_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_link_options(ring_tests PRIVATE -fno-sanitize=all -fsanitize=thread)
target_link_libraries(ring_tests PRIVATE rings_under_tsan GTest::gtest_main)
# Older runtimes do not start where addresses are randomised as widely as new kernels do it.
add_test(NAME Rings.UnderThreadSanitizer COMMAND sh -c "if setarch -R true; then exec setarch -R $0; fi; exec $0"
                                                 $<TARGET_FILE:ring_tests>)
