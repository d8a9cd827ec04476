tinyprof_test(agent_tests
  LINK runner_events shared_elf shared_syscalls
  DEPENDS tinyprof-run tinyprof-analyze tinyprof_agent
          example_arena example_memory_resource example_pool example_scopes)
