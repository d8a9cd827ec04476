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
  -fno-sanitize=all LINKER:-z,now,-z,defs,-z,nodelete,--as-needed)
install(TARGETS tinyprof_agent LIBRARY DESTINATION lib/tinyprof)
install(FILES ${PROJECT_SOURCE_DIR}/include/tinyprof.h DESTINATION include)
