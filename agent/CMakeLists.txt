# The rules for this code are at the top of process.h. The flags below, and tests/agent, enforce what they can.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(tinyprof_agent SHARED ${sources})
set_target_properties(tinyprof_agent PROPERTIES
  OUTPUT_NAME tinyprof
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/tinyprof
  LINKER_LANGUAGE C
  CXX_VISIBILITY_PRESET hidden
  VISIBILITY_INLINES_HIDDEN ON)
target_link_libraries(tinyprof_agent PRIVATE tinyprof_channel)
# A sanitizer or a distribution's hardening would bring in a runtime, so those flags are taken back.
target_compile_options(tinyprof_agent PRIVATE
  ${TINYPROF_WARNINGS} -O2 -Wframe-larger-than=1024
  -fno-exceptions -fno-rtti -fno-threadsafe-statics -fasynchronous-unwind-tables -ftls-model=initial-exec
  -fno-sanitize=all -fno-stack-protector -U_FORTIFY_SOURCE -U_GLIBCXX_ASSERTIONS -fno-lto)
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
