# Always under ThreadSanitizer, so it compiles the two files that it tests for itself.
add_executable(ring_tests rings_test.cpp
  ${PROJECT_SOURCE_DIR}/runner/collector/merge.cpp ${PROJECT_SOURCE_DIR}/runner/collector/ring_reader.cpp)
set_target_properties(ring_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
target_compile_options(ring_tests PRIVATE -O1 -g -fno-sanitize=all -fsanitize=thread)
target_link_options(ring_tests PRIVATE -fno-sanitize=all -fsanitize=thread)
target_link_libraries(ring_tests PRIVATE tinyprof_channel GTest::gtest_main)
# Older runtimes do not start where addresses are randomised as widely as new kernels do it.
add_test(NAME Rings.UnderThreadSanitizer COMMAND sh -c "if setarch -R true; then exec setarch -R $0; fi; exec $0"
                                                 $<TARGET_FILE:ring_tests>)
