# The rules for this code are at the top of base/process.h. The flags below, and tests/agent, enforce what they can.
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# A sanitizer or a distribution's hardening would bring in a runtime, so those flags are taken back.
add_compile_options(-O2 -DNDEBUG -Wframe-larger-than=1024
  -fno-exceptions -fasynchronous-unwind-tables -ftls-model=initial-exec
  -fno-sanitize=all -fno-stack-protector -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS -fno-lto
  "$<$<COMPILE_LANGUAGE:CXX>:-fno-rtti;-fno-threadsafe-statics>")

# In order: a folder uses only those above it.
tinyprof_folder(arch)
tinyprof_folder(base USES shared/freestanding shared/syscalls shared/protocol)
tinyprof_folder(elf USES base shared/freestanding shared/elf)
tinyprof_folder(patch USES arch base elf shared/protocol)
tinyprof_folder(dwarf USES arch shared/freestanding)
tinyprof_folder(unwind USES arch base elf dwarf shared/freestanding shared/syscalls shared/protocol)
tinyprof_folder(transport USES arch base elf unwind shared/syscalls shared/protocol)
tinyprof_folder(runtimes USES arch base elf dwarf transport shared/freestanding shared/protocol)
tinyprof_folder(providers USES arch base elf patch transport shared/protocol)
tinyprof_folder(hooks USES arch base elf patch unwind transport runtimes providers shared/freestanding
  shared/syscalls shared/protocol)
tinyprof_folder(build_trace USES base elf patch transport hooks shared/protocol)
tinyprof_folder(entry USES base elf unwind transport runtimes hooks build_trace shared/protocol)

# No sanitizer changes the agent, so a build with one may take it from a build without.
set(TINYPROF_PREBUILT_AGENT "" CACHE FILEPATH "A libtinyprof.so of this source, for the tests to use")
if(TINYPROF_PREBUILT_AGENT)
  add_custom_target(tinyprof_agent
    COMMAND ${CMAKE_COMMAND} -E copy ${TINYPROF_PREBUILT_AGENT} ${PROJECT_BINARY_DIR}/lib/tinyprof/libtinyprof.so)
  return()
endif()

# Every object file goes in, since nothing but the program calls a hook.
get_directory_property(objects BUILDSYSTEM_TARGETS)
list(TRANSFORM objects REPLACE ".+" "$<TARGET_OBJECTS:\\0>")
add_library(tinyprof_agent SHARED ${objects})
set_target_properties(tinyprof_agent PROPERTIES
  OUTPUT_NAME tinyprof
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tinyprof
  LINKER_LANGUAGE C)
target_link_options(tinyprof_agent PRIVATE
  -fno-sanitize=all -nostdlib LINKER:-z,now,-z,nodelete,-z,initfirst)

# Linking with the real libc would record the versions of its symbols, and an older loader refuses to start a program
# whose preloaded library asks for a version that it lacks. This empty library has only libc's name.
file(CONFIGURE OUTPUT libc_name.c CONTENT "")
add_library(tinyprof_libc_name SHARED ${CMAKE_CURRENT_BINARY_DIR}/libc_name.c)
set_target_properties(tinyprof_libc_name PROPERTIES NO_SONAME ON)
target_link_options(tinyprof_libc_name PRIVATE -fno-sanitize=all -nostdlib LINKER:-soname,libc.so.6)
add_dependencies(tinyprof_agent tinyprof_libc_name)
target_link_options(tinyprof_agent PRIVATE LINKER:--no-as-needed,$<TARGET_FILE:tinyprof_libc_name>,--as-needed)
target_link_libraries(tinyprof_agent PRIVATE gcc)

install(TARGETS tinyprof_agent LIBRARY DESTINATION lib/tinyprof)
install(FILES ${PROJECT_SOURCE_DIR}/include/tinyprof.h DESTINATION include)
