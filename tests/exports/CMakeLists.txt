tinyprof_test(exports_tests LINK absl::strings tinyprof_support DEPENDS tinyprof-run tinyprof-analyze tinyprof_agent)
