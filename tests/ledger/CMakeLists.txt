tinyprof_test(ledger_test LINK shared_ledger_files rapidcheck DEPENDS tinyprof-analyze)
