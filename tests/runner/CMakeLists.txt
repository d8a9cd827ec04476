tinyprof_test(runner_test LINK runner_build_trace runner_cli runner_collector DEPENDS tinyprof-run tinyprof-analyze)
