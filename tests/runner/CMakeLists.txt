tinyprof_test(runner_test LINK tinyprof_runner DEPENDS tinyprof-run tinyprof-analyze)
