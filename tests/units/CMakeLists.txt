tinyprof_test(units_test LINK tinyprof_support)
