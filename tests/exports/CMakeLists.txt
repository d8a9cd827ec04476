tinyprof_test(exports_tests LINK absl::strings DEPENDS tinyprof-run tinyprof-analyze tinyprof_agent)
