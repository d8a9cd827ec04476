# Each folder here is one GoogleTest program. Its CMakeLists.txt calls tinyprof_test.
find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
include(GoogleTest)
if(TINYPROF_UNITY STREQUAL "TESTS")
  set(TINYPROF_UNITY ON)
endif()

tinyprof_precompile(tinyprof_test_headers <gmock/gmock.h> <gtest/gtest.h> <nlohmann/json.hpp>
  $<$<CXX_COMPILER_ID:Clang>:${CMAKE_CURRENT_SOURCE_DIR}/support/common_templates.h>)
target_compile_options(tinyprof_test_headers PRIVATE -O0)
target_link_libraries(tinyprof_test_headers PRIVATE GTest::gmock nlohmann_json::nlohmann_json)

# tinyprof_test(NAME [LINK libraries...] [DEPENDS targets...]): a test program from every .cpp in this folder.
function(tinyprof_test name)
  cmake_parse_arguments(ARG "" "" "LINK;DEPENDS" ${ARGN})
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_executable(${name} ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
  target_compile_options(${name} PRIVATE -O0) # Tests take longer to build than to run.
  target_link_libraries(${name} PRIVATE tinyprof_test_support fmt::fmt GTest::gmock GTest::gtest_main ${ARG_LINK})
  target_precompile_headers(${name} REUSE_FROM tinyprof_test_headers)
  tinyprof_unity(${name})
  if(ARG_DEPENDS)
    add_dependencies(${name} ${ARG_DEPENDS})
  endif()
  gtest_discover_tests(${name} NO_PRETTY_VALUES DISCOVERY_MODE PRE_TEST DISCOVERY_TIMEOUT 60
    PROPERTIES TIMEOUT 600 LABELS ${name})
endfunction()

# Runs a script of bench/parts, which checks its own figures.
function(tinyprof_bench_test name part)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/bench/parts/${part} ${ARGN})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600
    ENVIRONMENT "PATH=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}:/usr/bin:/bin;PYTHONPATH=${PROJECT_SOURCE_DIR}/bench;PYTHONDONTWRITEBYTECODE=1")
endfunction()

file(GLOB folders CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list_file IN LISTS folders)
  get_filename_component(folder ${list_file} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
