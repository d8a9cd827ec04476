# The step `races` of scripts/test runs it again, with a runner that has ThreadSanitizer.
add_test(NAME Parallel.GivesWhatOneThreadGives COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/same-as-one-thread
                                                       ${CMAKE_RUNTIME_OUTPUT_DIRECTORY})
