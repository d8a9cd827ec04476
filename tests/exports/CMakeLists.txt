tinyprof_test(exports_tests LINK absl::strings shared_base DEPENDS tinyprof-run tinyprof-analyze tinyprof_agent)
