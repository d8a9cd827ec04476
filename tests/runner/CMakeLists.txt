tinyprof_test(runner_test LINK runner_build_trace DEPENDS tinyprof-run tinyprof-analyze)
