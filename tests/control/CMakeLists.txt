tinyprof_test(control_test DEPENDS tinyprof-run tinyprof-analyze tinyprof_agent attach_fixtures)
