# Settings that every target shares, and the one way to declare a folder of the product.
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS ON) # unsigned __int128
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# Fields that were stored one by one and are then loaded as a vector stall the processor, in the hottest loops.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG -fno-tree-slp-vectorize")

# The build tree has the install layout, so the runner finds the agent in the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

option(TINYPROF_WERROR "Treat warnings in the source as errors" OFF)
set(TINYPROF_WARNINGS -Wall -Wextra -Wconversion -Wno-sign-conversion -Wshadow $<$<BOOL:${TINYPROF_WERROR}>:-Werror>)

# Only for our own libraries and what links them: a profiled program with a sanitizer has another allocator.
set(TINYPROF_SANITIZE "" CACHE STRING "Sanitizers for the runner, the analyzer and the tests, as for -fsanitize")
function(tinyprof_sanitize target)
  if(TINYPROF_SANITIZE)
    target_compile_options(${target} PUBLIC -fsanitize=${TINYPROF_SANITIZE} -fno-sanitize-recover=all -g1
                                            -UNDEBUG -D_GLIBCXX_ASSERTIONS)
    # Otherwise Abseil's hash tables would change their layout, and no longer match its library.
    target_compile_definitions(${target} PUBLIC NDEBUG_SANITIZER)
    target_link_options(${target} PUBLIC -fsanitize=${TINYPROF_SANITIZE})
  endif()
endfunction()

include(${CMAKE_CURRENT_LIST_DIR}/build_speed.cmake)
tinyprof_precompile(tinyprof_headers)

set(TINYPROF_ARCH ${CMAKE_SYSTEM_PROCESSOR})

# tinyprof_folder(FOLDER [USES folders...] [LINK libraries...]): a library of the files in FOLDER and in its subfolder
# for this processor. That of runner/rings is called runner_rings. It may include only the folders that it USES, which
# scripts/layout checks. They are declared before it, and are its siblings unless they start with shared/.
function(tinyprof_folder folder)
  cmake_parse_arguments(ARG "" "" "USES;LINK" ${ARGN})
  get_filename_component(program ${CMAKE_CURRENT_SOURCE_DIR} NAME)
  string(MAKE_C_IDENTIFIER ${program}/${folder} name)
  foreach(used IN LISTS ARG_USES)
    if(NOT used MATCHES "^shared/")
      set(used ${program}/${used})
    endif()
    string(MAKE_C_IDENTIFIER ${used} used)
    list(APPEND ARG_LINK ${used})
  endforeach()

  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp ${folder}/${TINYPROF_ARCH}/*.cpp)
  if(NOT sources)
    add_library(${name} INTERFACE)
    target_include_directories(${name} INTERFACE ${PROJECT_SOURCE_DIR})
    target_link_libraries(${name} INTERFACE ${ARG_LINK})
    return()
  endif()
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
  target_compile_options(${name} PRIVATE ${TINYPROF_WARNINGS})
  target_compile_definitions(${name} PUBLIC TINYPROF_VERSION="${PROJECT_VERSION}")
  target_link_libraries(${name} PUBLIC ${ARG_LINK})
  if(NOT program STREQUAL agent) # That has settings of its own.
    if(name IN_LIST TINYPROF_OPTIMISE)
      target_compile_options(${name} PRIVATE -O1) # The precompiled header would not match.
    else()
      target_precompile_headers(${name} REUSE_FROM tinyprof_headers)
    endif()
    tinyprof_unity(${name})
    tinyprof_sanitize(${name})
  endif()
endfunction()

# tinyprof_copy(NAME TARGET): a second build of a folder's library, for a test that needs it with a sanitizer.
function(tinyprof_copy name target)
  get_target_property(sources ${target} SOURCES)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${PROJECT_SOURCE_DIR})
endfunction()
