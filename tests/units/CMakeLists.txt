tinyprof_test(units_test LINK shared_base)
