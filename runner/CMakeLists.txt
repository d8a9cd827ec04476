tinyprof_library(tinyprof_runner
  EXCLUDE "/runner/main\\.cpp$"
  LINK tinyprof_attribution tinyprof_channel tinyprof_symbols CLI11::CLI11 tomlplusplus::tomlplusplus Threads::Threads)

add_executable(tinyprof-run main.cpp)
target_compile_options(tinyprof-run PRIVATE ${TINYPROF_WARNINGS})
target_link_libraries(tinyprof-run PRIVATE tinyprof_runner)
add_dependencies(tinyprof-run tinyprof_agent)
install(TARGETS tinyprof-run DESTINATION bin)
