# Each NAME_fuzzer.cpp is a libFuzzer target with its inputs in corpus/NAME; scripts/fuzz runs them.
# In a build without libFuzzer the same code replays the corpus, as a test.
file(GLOB fuzzers CONFIGURE_DEPENDS *_fuzzer.cpp)
add_custom_target(fuzzers)

add_library(tinyprof_fuzz_support STATIC round_trip.cpp ../ledger/transcript.cpp)
target_link_libraries(tinyprof_fuzz_support PUBLIC shared_ledger_files)
if(TINYPROF_SANITIZE MATCHES fuzzer)
  target_link_options(tinyprof_fuzz_support PUBLIC -fsanitize=fuzzer)
else()
  target_sources(tinyprof_fuzz_support PRIVATE replay.cpp)
  target_compile_options(tinyprof_fuzz_support PUBLIC -O0)
endif()

foreach(source IN LISTS fuzzers)
  get_filename_component(target ${source} NAME_WE)
  string(REPLACE _fuzzer "" name ${target})
  add_executable(${target} ${source})
  set_target_properties(${target} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_link_libraries(${target} PRIVATE tinyprof_fuzz_support)
  add_dependencies(fuzzers ${target})
  file(GLOB corpus CONFIGURE_DEPENDS corpus/${name}/*)
  add_test(NAME Fuzz.${name} COMMAND ${target} ${corpus})
  set_tests_properties(Fuzz.${name} PROPERTIES LABELS fuzzers)
endforeach()

target_link_libraries(checkpoint_fuzzer PRIVATE analyzer_resident)
target_link_libraries(ring_fuzzer PRIVATE runner_collector)
target_link_libraries(cfi_fuzzer PRIVATE cfi_reader)
