#include "runner/symbolizer/run_files.h"

#include <fmt/core.h>

#include <algorithm>
#include <vector>

#include "runner/symbolizer/allocator_recognizer.h"
#include "shared/arch/arch.h"
#include "shared/base/error.h"
#include "shared/freestanding/span.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {
namespace {

namespace fs = std::filesystem;

// Tables up to this size are copied while the process waits, which makes them safe from a `cp` onto the file. Larger
// ones are copied on the symbolizer's thread, if an address in them is ever wanted.
constexpr uint64_t max_bytes_to_copy_at_once = uint64_t{32} << 20;

// How much is kept of files that no live image uses.
constexpr uint64_t max_unused_bytes = uint64_t{256} << 20;
constexpr size_t max_unused_files = 2048;

// A package manager renames a new file over the old one, and that leaves what we hold as it is.
bool is_packaged(std::string_view path) {
  return (path.starts_with("/usr/") && !path.starts_with("/usr/local/")) || path.starts_with("/lib/") ||
         path.starts_with("/lib64/");
}

bool is_or_was(const std::string& target, const std::string& path) {
  return target == path || target == path + " (deleted)";
}

// The entry of /proc/PID/map_files for the mapping that holds an address. Empty if the process has gone.
fs::path mapping_link(pid_t pid, uint64_t address) {
  for (const proc::Mapping& mapping : proc::read_maps(pid).value_or(std::vector<proc::Mapping>())) {
    if (Span{mapping.start, mapping.end}.contains(address)) return link_to_file(pid, mapping);
  }
  return {};
}

// The files that the kernel says are mapped there now. Opening map_files takes privileges, but reading it does not.
std::vector<fs::path> mapped_files(const ImageOwner& owner, const ledger::ModuleNote& note) {
  // A ledger adds a multiple of the limit to addresses that are used again.
  const fs::path link = mapping_link(owner.pid, note.start % arch::address_limit);
  const std::string target = proc::target_of(link);
  if (target.empty()) return {};
  std::error_code gone;
  const bool same_path = is_or_was(target, note.path) || fs::equivalent(proc::as_seen_by(owner.pid, target),
                                                                        proc::as_seen_by(owner.pid, note.path), gone);
  // By now another library may be at that address. Only a build id can tell it from one that was renamed.
  if (!same_path && note.build_id.empty() && !target.ends_with(" (deleted)")) return {};
  std::vector<fs::path> files{link, proc::as_seen_by(owner.pid, target)};
  if (proc::target_of(proc::path_of(owner.pid, "exe")) == target) files.push_back(proc::path_of(owner.pid, "exe"));
  return files;
}

}  // namespace

fs::path link_to_file(pid_t pid, const proc::Mapping& mapping) {
  return proc::path_of(pid, fmt::format("map_files/{:x}-{:x}", mapping.start, mapping.end));
}

const std::optional<Digest>& Executable::digest() {
  std::call_once(hashed_, [&] {
    try {
      Sha256 hash;
      file_.read_pieces([&](std::string_view piece) { hash.add(piece); });
      digest_ = hash.finish();
    } catch (const Error&) {
      digest_.reset();
    }
  });
  return digest_;
}

const std::optional<std::string>& Executable::embedded_allocator(symbols::Module* module) {
  if (module != nullptr) std::call_once(searched_, [&] { embedded_allocator_ = find_embedded_allocator(*module); });
  return embedded_allocator_;
}

std::shared_ptr<Executable> RunFiles::executable(const ImageOwner& owner) {
  std::vector<fs::path> candidates{proc::as_seen_by(owner.pid, owner.executable), owner.executable};
  const fs::path running = proc::path_of(owner.pid, "exe");
  if (is_or_was(proc::target_of(running), owner.executable)) candidates.insert(candidates.begin(), running);

  for (const fs::path& path : candidates) {
    try {
      auto opened = std::make_shared<Executable>(path);
      const symbols::FileVersion version = opened->file().version();
      if (auto elf = modules_.contains(version) ? nullptr : symbols::try_open_elf(path)) {
        keep(std::move(elf), owner.pid, owner.executable);
      }
      if (const auto known = executables_.find(version); known != executables_.end()) return known->second;
      opened->file().close_descriptor();
      if (executables_.size() % max_unused_files == 0) {
        std::erase_if(executables_, [](const auto& entry) { return entry.second.use_count() == 1; });
      }
      return executables_[version] = std::move(opened);
    } catch (const Error&) {
      continue;
    }
  }
  return nullptr;
}

std::shared_ptr<symbols::Module> RunFiles::module_of(Executable& executable) {
  const auto kept = modules_.find(executable.file().version());
  return kept == modules_.end() ? nullptr : kept->second.module;
}

std::shared_ptr<symbols::Module> RunFiles::module(const ImageOwner& owner, const ledger::ModuleNote& note) {
  const auto version = by_path_and_build_id_.find({note.path, note.build_id});
  const auto kept = version == by_path_and_build_id_.end() ? modules_.end() : modules_.find(version->second);
  if (kept == modules_.end()) return open_module(owner, note);
  kept->second.last_use = ++uses_;
  return kept->second.module;
}

std::shared_ptr<symbols::Module> RunFiles::open_module(const ImageOwner& owner, const ledger::ModuleNote& note) {
  if (note.path.empty() || note.path.starts_with('[') || note.path.starts_with("linux-vdso.")) return nullptr;
  const auto first_of = [&](const std::vector<fs::path>& paths, bool is_mapped) -> std::shared_ptr<symbols::Module> {
    for (const fs::path& path : paths) {
      auto elf = symbols::try_open_elf(path);
      if (!elf || elf->build_id() != note.build_id) continue;
      const bool may_be_newer = !is_mapped && elf->file().version().changed_unix_ns > owner.begun_unix_ns;
      if (note.build_id.empty() && may_be_newer) continue;
      return keep(std::move(elf), owner.pid, note.path);
    }
    return nullptr;
  };
  const std::vector<fs::path> by_name{proc::as_seen_by(owner.pid, note.path), note.path};
  if (!note.build_id.empty()) {
    auto module = first_of(by_name, false);
    return module ? module : first_of(mapped_files(owner, note), true);
  }
  const std::vector<fs::path> mapped = mapped_files(owner, note);
  return mapped.empty() ? first_of(by_name, false) : first_of(mapped, true);
}

std::shared_ptr<symbols::Module> RunFiles::keep(std::unique_ptr<symbols::ElfFile> elf, pid_t pid,
                                                const std::string& path) {
  const symbols::FileVersion version = elf->file().version();
  const std::string build_id = elf->build_id();
  if (!modules_.contains(version)) {
    forget_unused();
    const fs::path whole_path =
        path.starts_with('/') ? fs::path(path) : proc::target_of(proc::path_of(pid, "cwd")) / fs::path(path);
    auto module = std::make_shared<symbols::Module>(std::move(elf), whole_path, proc::path_of(pid, "root"));
    if (!is_packaged(path) && module->table_bytes() <= max_bytes_to_copy_at_once) module->copy_tables();
    try {
      module->file().close_descriptor();
    } catch (const Error&) {
      return nullptr;
    }
    modules_[version].module = std::move(module);
  }
  if (!build_id.empty()) by_path_and_build_id_[{path, build_id}] = version;
  Kept& kept = modules_[version];
  kept.last_use = ++uses_;
  return kept.module;
}

// A test suite may run thousands of programs, each with its own debug information.
void RunFiles::forget_unused() {
  std::vector<decltype(modules_)::iterator> unused;
  uint64_t bytes = 0;
  for (auto kept = modules_.begin(); kept != modules_.end(); ++kept) {
    if (kept->second.module.use_count() > 1) continue;
    unused.push_back(kept);
    bytes += kept->second.module->table_bytes();
  }
  if (bytes <= max_unused_bytes && unused.size() <= max_unused_files) return;

  std::ranges::sort(unused, {}, [](const auto& kept) { return kept->second.last_use; });
  unused.resize(unused.size() / 2);
  for (const auto& kept : unused) modules_.erase(kept);
  std::erase_if(by_path_and_build_id_, [&](const auto& entry) { return !modules_.contains(entry.second); });
}

}  // namespace tinyprof::runner
