tinyprof_test(symbols_test LINK tinyprof_symbols DEPENDS tinyprof-run tinyprof-analyze tinyprof_agent)
