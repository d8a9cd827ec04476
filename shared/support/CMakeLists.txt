tinyprof_library(tinyprof_support LINK fmt::fmt OpenSSL::Crypto)
