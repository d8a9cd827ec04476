tinyprof_library(tinyprof_ledger
  LINK tinyprof_support absl::flat_hash_map nlohmann_json::nlohmann_json simdjson::simdjson PkgConfig::zstd)

# Packing two fields into one vector store costs these loops more than it saves.
target_compile_options(tinyprof_ledger PRIVATE -fno-tree-slp-vectorize)
