tinyprof_test(ranking_test LINK tinyprof_analyzer DEPENDS tinyprof-run tinyprof-analyze tinyprof_agent)
