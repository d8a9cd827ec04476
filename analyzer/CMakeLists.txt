tinyprof_library(tinyprof_analyzer
  EXCLUDE "/analyzer/(main|heap)\\.cpp$"
  LINK tinyprof_attribution tinyprof_ledger tinyprof_symbols absl::flat_hash_map CLI11::CLI11)

# A folder that needs more libraries or generated files adds them to the target in its own build.cmake.
file(GLOB folder_settings CONFIGURE_DEPENDS */build.cmake)
foreach(settings IN LISTS folder_settings)
  include(${settings})
endforeach()

add_executable(tinyprof-analyze main.cpp)
target_compile_options(tinyprof-analyze PRIVATE ${TINYPROF_WARNINGS})
target_link_libraries(tinyprof-analyze PRIVATE tinyprof_analyzer)
if(NOT TINYPROF_SANITIZE) # A sanitizer brings its own heap.
  target_sources(tinyprof-analyze PRIVATE heap.cpp)
  target_link_libraries(tinyprof-analyze PRIVATE ${MIMALLOC_LIBRARY})
endif()
install(TARGETS tinyprof-analyze RUNTIME DESTINATION bin)
