tinyprof_test(symbols_test LINK shared_symbols DEPENDS tinyprof-run tinyprof-analyze tinyprof_agent)
