tinyprof_test(ledger_test LINK tinyprof_ledger rapidcheck DEPENDS tinyprof-analyze)
