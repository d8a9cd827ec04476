tinyprof_test(agent_tests DEPENDS tinyprof-run tinyprof-analyze tinyprof_agent)
