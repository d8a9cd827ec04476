# The agent is never built with a sanitizer, so these tests and the fuzzer use a second build of its CFI reader.
tinyprof_copy(cfi_reader agent_dwarf)
tinyprof_sanitize(cfi_reader)
tinyprof_test(cfi_test LINK cfi_reader)
