tinyprof_test(python_tests LINK runner_python shared_attribution
  DEPENDS tinyprof-run tinyprof-analyze tinyprof_agent attach_fixtures)

add_test(NAME Python.AgreesWithTracemallocOnEachLine COMMAND ${PROJECT_SOURCE_DIR}/bench/parts/tracemalloc)
set_tests_properties(Python.AgreesWithTracemallocOnEachLine PROPERTIES TIMEOUT 600
  ENVIRONMENT "PATH=${CMAKE_RUNTIME_OUTPUT_DIRECTORY}:/usr/bin:/bin;PYTHONPATH=${PROJECT_SOURCE_DIR}/bench;PYTHONDONTWRITEBYTECODE=1")
