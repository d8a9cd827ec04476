pkg_check_modules(deflate REQUIRED IMPORTED_TARGET libdeflate)
tinyprof_library(tinyprof_symbols
  LINK tinyprof_ledger PkgConfig::dw PkgConfig::deflate PkgConfig::zstd ${IBERTY_LIBRARY} ${CMAKE_DL_LIBS})
