# Most of the time that a file takes to compile goes on the libraries' headers, so they are parsed as seldom as can be.

# With a compiler cache the build is probably a developer's, who wants one file rebuilt at a time.
if(CMAKE_CXX_COMPILER_LAUNCHER)
  set(unity_default OFF)
else()
  set(unity_default ON)
endif()
set(TINYPROF_UNITY ${unity_default} CACHE STRING "Compile each folder as one unit: ON, OFF, or TESTS for only theirs")

set(TINYPROF_OPTIMISE "" CACHE STRING "In a build that is not optimised, the libraries to optimise all the same")

# A flag that one file has to itself only costs that file the precompiled header.
set(CMAKE_PCH_WARN_INVALID OFF)

# tinyprof_unity(TARGET): compiles the sources as one unit, so a file-local name must be unique in its folder.
function(tinyprof_unity target)
  if(NOT TINYPROF_UNITY OR TINYPROF_UNITY STREQUAL "TESTS")
    return()
  endif()
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
  # GCC would take each included .cpp for a header, in which a member of a file-local type is a mistake.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
  # By default it collects its garbage several times in a unit of this size, and frees little.
  target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:--param=ggc-min-heapsize=524288>)
endfunction()

# tinyprof_precompile(NAME [HEADERS...]): a target that only precompiles, so that its users wait for nothing else.
function(tinyprof_precompile name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} STATIC ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_precompile_headers(${name} PRIVATE
    <algorithm> <array> <atomic> <charconv> <chrono> <cmath> <filesystem> <fstream> <functional> <map> <memory>
    <mutex> <optional> <set> <span> <sstream> <string> <thread> <unordered_map> <variant> <vector>
    <fmt/format.h> <absl/container/flat_hash_map.h>
    $<$<CXX_COMPILER_ID:Clang>:${PROJECT_SOURCE_DIR}/cmake/common_templates.h> ${ARGN})
  target_link_libraries(${name} PRIVATE fmt::fmt absl::flat_hash_map)
  tinyprof_sanitize(${name})
endfunction()
