tinyprof_test(runner_test DEPENDS tinyprof-run tinyprof-analyze)
