file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(tinyprof_test_support STATIC ${sources})
target_include_directories(tinyprof_test_support PUBLIC ${PROJECT_SOURCE_DIR})
target_compile_options(tinyprof_test_support PRIVATE -O0)
target_compile_definitions(tinyprof_test_support
  PRIVATE SOURCE_DIR="${PROJECT_SOURCE_DIR}" BINARY_DIR="${PROJECT_BINARY_DIR}")
target_link_libraries(tinyprof_test_support PUBLIC nlohmann_json::nlohmann_json)
