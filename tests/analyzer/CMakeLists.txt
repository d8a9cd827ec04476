tinyprof_test(analyzer_test LINK tinyprof_analyzer rapidcheck DEPENDS tinyprof-analyze tinyprof-run tinyprof_agent)
