tinyprof_library(tinyprof_symbols LINK tinyprof_ledger PkgConfig::dw ${IBERTY_LIBRARY})
