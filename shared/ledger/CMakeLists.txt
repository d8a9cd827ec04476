tinyprof_library(tinyprof_ledger
  LINK tinyprof_support absl::flat_hash_map nlohmann_json::nlohmann_json simdjson::simdjson PkgConfig::zstd)
