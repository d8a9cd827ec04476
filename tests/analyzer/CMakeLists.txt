tinyprof_test(analyzer_test LINK analyzer_cli rapidcheck DEPENDS tinyprof-analyze tinyprof-run tinyprof_agent)
