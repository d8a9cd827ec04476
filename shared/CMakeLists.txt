# In order: a folder uses only those above it. The first five are headers that need no C++ runtime, for the agent too.
tinyprof_folder(freestanding)
tinyprof_folder(arch)
tinyprof_folder(elf USES freestanding arch)
tinyprof_folder(syscalls USES freestanding arch)
tinyprof_folder(protocol USES freestanding elf syscalls)
tinyprof_folder(base USES freestanding arch LINK fmt::fmt OpenSSL::Crypto Threads::Threads)
tinyprof_folder(proc USES freestanding arch elf base LINK fmt::fmt)
tinyprof_folder(ledger/model USES freestanding protocol base LINK fmt::fmt nlohmann_json::nlohmann_json
  simdjson::simdjson)
tinyprof_folder(ledger/io USES base ledger/model LINK fmt::fmt PkgConfig::zstd)
tinyprof_folder(ledger/jsonl USES base ledger/model ledger/io LINK absl::flat_hash_map fmt::fmt simdjson::simdjson)
tinyprof_folder(ledger/packed USES arch base ledger/model ledger/io LINK absl::flat_hash_map fmt::fmt PkgConfig::zstd)
tinyprof_folder(ledger/files USES base ledger/io ledger/jsonl ledger/packed)
tinyprof_folder(metrics USES freestanding base ledger/model LINK absl::flat_hash_map)
tinyprof_folder(checkpoint USES base ledger/model ledger/packed metrics LINK fmt::fmt
  nlohmann_json::nlohmann_json)
tinyprof_folder(symbols/dwarf USES freestanding LINK PkgConfig::dw)
tinyprof_folder(symbols/files USES base ledger/model ledger/packed)
tinyprof_folder(symbols USES freestanding base ledger/model symbols/dwarf symbols/files LINK ${CMAKE_DL_LIBS}
  ${IBERTY_LIBRARY} fmt::fmt PkgConfig::deflate PkgConfig::dw PkgConfig::lzma PkgConfig::zstd)
tinyprof_folder(attribution USES base ledger/model metrics LINK absl::flat_hash_map)

# Packing two fields into one vector store costs these loops more than it saves.
target_compile_options(shared_ledger_packed PRIVATE -fno-tree-slp-vectorize)
