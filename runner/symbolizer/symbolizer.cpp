#include "runner/symbolizer/symbolizer.h"

#include <atomic>
#include <chrono>
#include <iterator>
#include <map>
#include <mutex>
#include <utility>

#include "runner/base/destination.h"
#include "runner/base/messages.h"
#include "runner/symbolizer/generated_code.h"
#include "runner/symbolizer/run_files.h"
#include "shared/base/clock.h"
#include "shared/base/error.h"
#include "shared/base/file.h"
#include "shared/base/worker_pool.h"
#include "shared/symbols/debug_files.h"

namespace tinyprof::runner {
namespace {

// An executable up to this size is hashed at once, before the program could overwrite it.
constexpr uint64_t max_bytes_to_hash_at_once = uint64_t{1} << 20;
constexpr uint64_t short_life_ns = 2'000'000'000;

void complain_of_memory() {
  static std::once_flag said;
  std::call_once(said, complain,
                 "OutOfMemory: some frames will lack their line or their name; the figures are not affected");
}

}  // namespace

// What the images of a run have in common.
struct Symbolizer::SharedState {
  explicit SharedState(std::shared_ptr<symbols::DebugFiles> shared) : debug_files(std::move(shared)) {}
  RunFiles files;  // The collector thread's.
  std::shared_ptr<symbols::DebugFiles> debug_files;
  // These come after what they use, so that they end first.
  WorkerPool loading{std::min(usable_cores() - 1, 3U), "tinyprof-load"};
  WorkerPool naming{1, "tinyprof-names"};
  WorkerPool hashing{1, "tinyprof-hash"};  // A large executable takes longer to hash than to name.
};

namespace {

// The addresses of one submit.
struct AddressBatch {
  struct InModule {
    std::shared_ptr<symbols::Module> module;
    uint64_t bias = 0;
    std::vector<uint64_t> addresses;
  };
  std::vector<InModule> modules;
  std::map<uint64_t, std::string> provisional_names = {};  // By address. Under the mutex of JobResults.
};

// The part of an image that jobs use. It lives on until the last of them has run.
struct JobResults {
  std::atomic<int> open_jobs = 0;
  std::mutex mutex;  // For the rest.
  std::vector<ledger::Note> notes;
  std::vector<std::shared_ptr<AddressBatch>> unnamed;  // They have no names yet, not even provisional ones.
  std::optional<Digest> digest;
  std::optional<std::string> embedded_allocator;
};

// A short program's first batch is also its last, and the runner waits for it. Most of that time goes on loading
// modules, so they are loaded in parallel.
void look_up_ahead(const AddressBatch& batch, Symbolizer::SharedState& run) {
  if (std::ranges::count(batch.modules, false, [](const auto& wanted) { return wanted.module->is_open(); }) < 2) return;
  run.loading.for_each(batch.modules.size(), [&](size_t index) {
    const auto& [module, bias, addresses] = batch.modules[index];
    for (const uint64_t address : addresses) module->frames_at(address - bias, *run.debug_files);
  });
}

std::vector<ledger::SourceFrame> frames_named(const std::string& function) { return {{function, "", 0, 0}}; }

void name_batch(const AddressBatch& batch, symbols::DebugFiles& debug_files, JobResults& results) {
  ledger::SymbolsNote names;
  for (const auto& [module, bias, addresses] : batch.modules) {
    for (const uint64_t address : addresses) {
      const std::vector<ledger::SourceFrame>& frames = module->frames_at(address - bias, debug_files);
      if (!frames.empty()) names.symbols.push_back({address, frames});
    }
  }
  const std::lock_guard lock(results.mutex);
  // With no debug information, the provisional name is all there is to say.
  std::erase_if(names.symbols, [&](const ledger::SymbolsNote::Symbol& symbol) {
    const auto given = batch.provisional_names.find(symbol.address);
    return given != batch.provisional_names.end() && symbol.frames == frames_named(given->second);
  });
  std::ranges::move(ledger::to_notes(names), std::back_inserter(results.notes));
  std::erase_if(results.unnamed, [&](const auto& each) { return each.get() == &batch; });
}

// Copies of modules' symbol tables, which the symbolizer's thread cannot hold up.
class ProvisionalNames {
 public:
  void add(AddressBatch& batch, ledger::SymbolsNote& names) {
    for (const auto& [module, bias, addresses] : batch.modules) {
      try {
        symbols::SymbolTable& table = tables_.try_emplace(module, module->elf()).first->second;
        module->file().check_unchanged();
        for (const uint64_t address : addresses) {
          const symbols::FunctionSymbol* function = table.function_at(address - bias);
          if (function == nullptr) continue;
          batch.provisional_names[address] = function->name;
          names.symbols.push_back({address, frames_named(function->name)});
        }
      } catch (const Error&) {
        continue;
      }
    }
  }
  void clear() { tables_.clear(); }

 private:
  std::map<std::shared_ptr<symbols::Module>, symbols::SymbolTable> tables_;
};

class RunImageSymbolizer final : public ImageSymbolizer {
 public:
  RunImageSymbolizer(std::shared_ptr<Symbolizer::SharedState> run, ImageOwner owner)
      : run_(std::move(run)),
        owner_(std::move(owner)),
        executable_(run_->files.executable(owner_)),
        executable_module_(executable_ ? run_->files.module_of(*executable_) : nullptr),
        results_(std::make_shared<JobResults>()),
        generated_(owner_) {
    if (executable_ && executable_->file().version().size <= max_bytes_to_hash_at_once)
      results_->digest = executable_->digest();
  }

  void add_module(ledger::ModuleNote& module) override {
    modules_.push_back({run_->files.module(owner_, module), module.bias, {}});
    if (modules_.back().module) modules_.back().module->add_checksums(module);
    by_end_[module.end] = {modules_.back().module, module.start, module.bias, module.path, module.identity()};
  }

  [[nodiscard]] const symbols::Module* file_of(uint32_t module) const override { return modules_[module].module.get(); }
  [[nodiscard]] const symbols::Module* executable_file() const override { return executable_module_.get(); }

  void want(uint32_t module, uint64_t address) override {
    if (module >= modules_.size() || !modules_[module].module) return;
    if (modules_[module].addresses.empty()) modules_with_wants_.push_back(module);
    modules_[module].addresses.push_back(address);
  }

  void want_generated(uint64_t address) override {
    if (!generated_.want(address)) want_as_copy(address);
  }
  std::vector<uint64_t> replaced_generated() override { return generated_.refresh(false); }

  void submit(bool last) override {
    if (!std::exchange(has_submitted_, true) && executable_) examine_executable();
    if (last) generated_.refresh(true);
    if (!last && monotonic_ns() >= load_at_ns_) load_cached_modules();
    AddressBatch batch{std::exchange(copies_, {})};
    for (const uint32_t number : std::exchange(modules_with_wants_, {})) {
      AddressBatch::InModule& wanted = modules_[number];
      batch.modules.push_back({wanted.module, wanted.bias, std::exchange(wanted.addresses, {})});
    }
    if (batch.modules.empty()) return;
    auto shared = std::make_shared<AddressBatch>(std::move(batch));
    {
      const std::lock_guard lock(results_->mutex);
      results_->unnamed.push_back(shared);
    }
    post(run_->naming, [shared = std::move(shared), &run = *run_](JobResults& results) {
      look_up_ahead(*shared, run);
      name_batch(*shared, *run.debug_files, results);
    });
  }

  // Under the lock, so that the full names cannot come first.
  void name_provisionally() override {
    const std::lock_guard lock(results_->mutex);
    ledger::SymbolsNote names;
    for (const auto& batch : std::exchange(results_->unnamed, {})) provisional_.add(*batch, names);
    std::ranges::move(ledger::to_notes(names), std::back_inserter(results_->notes));
  }

  void inspect(uint32_t module, Inspection job) override {
    if (module >= modules_.size() || !modules_[module].module) return;
    post(run_->naming, [job = std::move(job), file = modules_[module].module,
                        &debug_files = *run_->debug_files](JobResults&) { job(*file, debug_files); });
  }

  void with_names(std::function<void(const CodeAt&)> job) override {
    post(run_->naming, [job = std::move(job), modules = by_end_, &debug_files = *run_->debug_files](JobResults&) {
      job([&](uint64_t address) -> NamedCode {
        const Placed* placed = placed_at(modules, address);
        if (placed == nullptr) return {};
        const auto& [module, start, bias, path, identity] = *placed;
        if (!module) return {{}, identity};
        return {module->frames_at(address - bias, debug_files), identity};
      });
    });
  }

  void add_notes(std::function<std::vector<ledger::Note>(const VariableAt&)> job) override {
    post(run_->naming, [job = std::move(job), modules = by_end_,
                        &debug_files = *run_->debug_files](JobResults& results) {
      std::vector<ledger::Note> notes = job([&](uint64_t address, bool with_place) -> std::optional<symbols::Variable> {
        const Placed* placed = placed_at(modules, address);
        if (placed == nullptr || !placed->module) return std::nullopt;
        auto variable = placed->module->variable_at(address - placed->bias, with_place, debug_files);
        if (variable) variable->span = {variable->span.start + placed->bias, variable->span.end + placed->bias};
        return variable;
      });
      const std::lock_guard lock(results.mutex);
      std::ranges::move(notes, std::back_inserter(results.notes));
    });
  }

  symbols::MemoryHabits habits_of(uint32_t module) override {
    return modules_[module].module ? modules_[module].module->habits() : symbols::MemoryHabits{};
  }

  std::vector<ledger::Note> take() override {
    if (is_idle()) provisional_.clear();
    std::vector<ledger::Note> generated = ledger::to_notes(generated_.take_names());
    const std::lock_guard lock(results_->mutex);
    std::ranges::move(generated, std::back_inserter(results_->notes));
    return std::exchange(results_->notes, {});
  }

  [[nodiscard]] std::optional<Digest> digest() const override {
    const std::lock_guard lock(results_->mutex);
    return results_->digest;
  }

  [[nodiscard]] std::optional<std::string> embedded_allocator() const override {
    const std::lock_guard lock(results_->mutex);
    return results_->embedded_allocator;
  }

  [[nodiscard]] bool is_idle() const override { return results_->open_jobs == 0; }

  void copy_executable(int fd, const std::filesystem::path& path) const override {
    if (!executable_) throw Error("MissingExecutableArtifact", "the executable could not be read", owner_.executable);
    executable_->file().read_pieces([&](std::string_view piece) { append_leaving_room(fd, piece, path); });
  }

 private:
  struct Placed {
    std::shared_ptr<symbols::Module> module;
    uint64_t start = 0;
    uint64_t bias = 0;
    std::string path;
    std::string identity;
  };

  static const Placed* placed_at(const std::map<uint64_t, Placed>& by_end, uint64_t address) {
    const auto found = by_end.upper_bound(address);
    return found == by_end.end() || address < found->second.start ? nullptr : &found->second;
  }

  // Not at once: the program waits at its start for its detours, whose planning should have a core.
  void examine_executable() {
    post(run_->naming, [executable = executable_, module = executable_module_](JobResults& results) {
      const std::optional<std::string> allocator = executable->embedded_allocator(module.get());
      const std::lock_guard lock(results.mutex);
      results.embedded_allocator = allocator;
    });
    if (executable_->file().version().size <= max_bytes_to_hash_at_once) return;
    post(run_->hashing, [executable = executable_](JobResults& results) {
      const std::optional<Digest> digest = executable->digest();
      const std::lock_guard lock(results.mutex);
      results.digest = digest;
    });
  }

  // A name that the cache lacks holds up all others while its debug file is opened. A long run can afford to do that
  // ahead, and may be killed at any moment.
  void load_cached_modules() {
    load_at_ns_ = UINT64_MAX;
    for (uint32_t number = 0; number < modules_.size(); ++number) {
      if (modules_[number].module && modules_[number].module->is_open()) inspect(number, &symbols::Module::load_ahead);
    }
  }

  // V8 maps its builtins a second time, next to the code that it generates, and leaves that copy out of its perf map.
  void want_as_copy(uint64_t address) {
    const std::optional<proc::Mapping> file = generated_.file_at(address);
    if (!file) return;
    for (const auto& [end, placed] : by_end_) {
      if (!placed.module || (placed.path != file->path && placed.module->file().version().inode != file->inode))
        continue;
      for (const symbols::Section& section : placed.module->elf().sections()) {
        const uint64_t distance = file->offset - section.offset;
        if (section.address != 0 && distance < section.stored_size)
          return copies_.push_back({placed.module, address - (section.address + distance), {address}});
      }
    }
  }

  template <class Job>
  void post(WorkerPool& thread, Job job) {
    ++results_->open_jobs;
    thread.post([results = results_, job = std::move(job)] {
      // Each failure frees the debug information of one module. In the end, addresses stay module+offset.
      for (int attempts_left = 4; attempts_left > 0; --attempts_left) {
        try {
          job(*results);
          break;
        } catch (const std::bad_alloc&) {
          complain_of_memory();
        }
      }
      --results->open_jobs;
    });
  }

  std::shared_ptr<Symbolizer::SharedState> run_;
  ImageOwner owner_;
  std::shared_ptr<Executable> executable_;
  std::shared_ptr<symbols::Module> executable_module_;
  bool has_submitted_ = false;
  uint64_t load_at_ns_ = monotonic_ns() + short_life_ns;
  std::shared_ptr<JobResults> results_;
  std::vector<AddressBatch::InModule> modules_;
  std::map<uint64_t, Placed> by_end_;
  std::vector<uint32_t> modules_with_wants_;
  GeneratedCode generated_;
  std::vector<AddressBatch::InModule> copies_;
  ProvisionalNames provisional_;
};

}  // namespace

Symbolizer::Symbolizer(std::shared_ptr<symbols::DebugFiles> debug_files)
    : run_(std::make_shared<SharedState>(std::move(debug_files))) {}

std::unique_ptr<ImageSymbolizer> Symbolizer::begin_image(pid_t pid, pid_t own_pid, const std::string& executable) {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  return std::make_unique<RunImageSymbolizer>(run_, ImageOwner{pid, own_pid, executable, now.count()});
}

void Symbolizer::when_named(std::function<void()> done) { run_->naming.post(std::move(done)); }

}  // namespace tinyprof::runner
