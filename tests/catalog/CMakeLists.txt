tinyprof_test(catalog_test DEPENDS tinyprof-run tinyprof-analyze)
