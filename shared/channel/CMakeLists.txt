# Headers only, and free of the C++ runtime: the agent includes them.
add_library(tinyprof_channel INTERFACE)
target_include_directories(tinyprof_channel INTERFACE ${PROJECT_SOURCE_DIR})
