# One program for each part of tinyprof.h. The header is all that they need.
foreach(source arena.c memory_resource.cpp pool.cpp scopes.cpp)
  get_filename_component(name ${source} NAME_WE)
  add_executable(example_${name} ${source})
  set_target_properties(example_${name} PROPERTIES
    OUTPUT_NAME ${name} RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/examples)
  target_include_directories(example_${name} PRIVATE ${PROJECT_SOURCE_DIR}/include)
  target_compile_options(example_${name} PRIVATE ${TINYPROF_WARNINGS} -Wpedantic -g -O0)
endforeach()
