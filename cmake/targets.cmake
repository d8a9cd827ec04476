# Settings that every target shares, and the one way to declare a library.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS ON) # unsigned __int128
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

# The build tree has the install layout, so the runner finds the agent in the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

option(TINYPROF_WERROR "Treat warnings in the source as errors" OFF)
set(TINYPROF_WARNINGS -Wall -Wextra $<$<BOOL:${TINYPROF_WERROR}>:-Werror>)

# Only for our own libraries and what links them: a profiled program with a sanitizer has another allocator.
set(TINYPROF_SANITIZE "" CACHE STRING "Sanitizers for the runner, the analyzer and the tests, as for -fsanitize")
function(tinyprof_sanitize target)
  if(TINYPROF_SANITIZE)
    target_compile_options(${target} PUBLIC -fsanitize=${TINYPROF_SANITIZE} -fno-sanitize-recover=all -g1)
    target_link_options(${target} PUBLIC -fsanitize=${TINYPROF_SANITIZE})
  endif()
endfunction()

include(${CMAKE_CURRENT_LIST_DIR}/build_speed.cmake)
tinyprof_precompile(tinyprof_headers <fmt/format.h> <absl/container/flat_hash_map.h>)
target_link_libraries(tinyprof_headers PRIVATE fmt::fmt absl::flat_hash_map)

# tinyprof_library(NAME [EXCLUDE regex] [LINK libraries...]): a static library of every .cpp below this folder.
function(tinyprof_library name)
  cmake_parse_arguments(ARG "" "EXCLUDE" "LINK" ${ARGN})
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  if(ARG_EXCLUDE)
    list(FILTER sources EXCLUDE REGEX ${ARG_EXCLUDE})
  endif()
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE ${TINYPROF_WARNINGS})
  target_compile_definitions(${name} PUBLIC TINYPROF_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  target_precompile_headers(${name} REUSE_FROM tinyprof_headers)
  tinyprof_unity(${name})
  tinyprof_sanitize(${name})
endfunction()
