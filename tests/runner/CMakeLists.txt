tinyprof_test(runner_test LINK runner_build_trace runner_cli DEPENDS tinyprof-run tinyprof-analyze)
