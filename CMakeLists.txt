cmake_minimum_required(VERSION 3.22)
project(tinyprof VERSION 0.1.0 DESCRIPTION "A memory profiler for Linux" LANGUAGES C CXX ASM)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
option(TINYPROF_TESTS "Build the tests, fixtures and examples" OFF)

include(cmake/dependencies.cmake)
include(cmake/targets.cmake)

add_subdirectory(shared)
add_subdirectory(agent)
add_subdirectory(runner)
add_subdirectory(analyzer)
add_subdirectory(packaging)

if(TINYPROF_TESTS)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
endif()
