# In order: a folder uses only those above it. runner_base defines the system call that shared/protocol makes.
tinyprof_folder(base USES shared/syscalls shared/protocol shared/base shared/proc LINK fmt::fmt Threads::Threads)
tinyprof_folder(plan USES base shared/freestanding shared/base)
tinyprof_folder(supervise USES base plan shared/base shared/proc shared/ledger/model)
tinyprof_folder(ptrace USES base shared/arch shared/protocol shared/base shared/proc LINK fmt::fmt PkgConfig::dw)
tinyprof_folder(rings USES shared/protocol LINK runner_base)
tinyprof_folder(transport USES base shared/protocol shared/base shared/proc LINK fmt::fmt)
tinyprof_folder(symbolizer USES base shared/freestanding shared/arch shared/elf shared/base shared/proc
  shared/ledger/model shared/symbols shared/symbols/files shared/attribution LINK fmt::fmt)
tinyprof_folder(detours USES plan symbolizer shared/freestanding shared/arch shared/protocol shared/base shared/proc
  shared/ledger/model shared/symbols shared/attribution LINK absl::flat_hash_set fmt::fmt ${ZYDIS_LIBRARY})
tinyprof_folder(attach USES base ptrace transport symbolizer detours shared/syscalls shared/protocol shared/base shared/proc LINK fmt::fmt)
tinyprof_folder(events USES rings symbolizer shared/freestanding shared/arch shared/protocol shared/base shared/ledger/model
  shared/checkpoint shared/attribution LINK absl::flat_hash_map absl::flat_hash_set)
tinyprof_folder(checkpoints USES base events shared/freestanding shared/base shared/ledger/model shared/ledger/io
  shared/ledger/packed shared/checkpoint LINK absl::flat_hash_map absl::flat_hash_set fmt::fmt)
tinyprof_folder(python USES rings events shared/protocol shared/base shared/ledger/model shared/attribution
  LINK absl::flat_hash_map)
tinyprof_folder(blind_spots USES symbolizer events shared/arch shared/protocol shared/base shared/ledger/model
  shared/metrics LINK absl::flat_hash_map fmt::fmt)
tinyprof_folder(glibc USES shared/freestanding shared/arch shared/proc shared/ledger/model LINK fmt::fmt)
tinyprof_folder(resident USES base glibc shared/freestanding shared/arch shared/protocol shared/base shared/proc
  shared/ledger/model shared/metrics)
tinyprof_folder(scan USES base plan ptrace symbolizer events glibc shared/freestanding shared/arch shared/protocol shared/base
  shared/proc shared/ledger/model shared/symbols shared/attribution LINK absl::flat_hash_map absl::flat_hash_set fmt::fmt)
tinyprof_folder(processes USES base shared/protocol shared/base shared/proc shared/ledger/model LINK fmt::fmt)
tinyprof_folder(build_trace USES base rings shared/freestanding shared/protocol shared/base shared/ledger/model LINK
  simdjson::simdjson)
tinyprof_folder(collector USES base plan rings transport detours events checkpoints python blind_spots glibc resident scan processes build_trace
  shared/protocol shared/base shared/proc shared/ledger/model shared/ledger/io shared/ledger/files shared/metrics
  shared/freestanding shared/symbols LINK fmt::fmt)
tinyprof_folder(control USES base plan shared/base LINK fmt::fmt)
tinyprof_folder(recording USES base plan supervise detours collector control shared/base shared/ledger/model
  shared/ledger/files shared/checkpoint shared/symbols/files LINK fmt::fmt PkgConfig::zstd)
tinyprof_folder(catalog USES base plan supervise recording shared/base LINK fmt::fmt nlohmann_json::nlohmann_json
  tomlplusplus::tomlplusplus)
tinyprof_folder(rounds USES base plan supervise recording catalog shared/base shared/proc shared/ledger/model LINK
  fmt::fmt nlohmann_json::nlohmann_json PkgConfig::re2)
tinyprof_folder(modes USES base plan attach transport collector control recording catalog rounds shared/base shared/proc
  shared/symbols LINK fmt::fmt)
tinyprof_folder(cli USES base plan shared/base LINK CLI11::CLI11 fmt::fmt)

add_executable(tinyprof-run main.cpp)
target_compile_options(tinyprof-run PRIVATE ${TINYPROF_WARNINGS})
target_link_libraries(tinyprof-run PRIVATE runner_cli runner_modes)
add_dependencies(tinyprof-run tinyprof_agent)
install(TARGETS tinyprof-run DESTINATION bin)
