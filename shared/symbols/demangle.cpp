#include "shared/symbols/demangle.h"

#include <pthread.h>

#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdint>
#include <ctime>
#include <utility>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

namespace tinyprof::symbols {
namespace {

// A symbol can refer back to its own parts, so the name may be exponentially longer. This much fits a line of JSONL.
constexpr size_t max_name_bytes = size_t{48} << 10;
// libiberty refuses a longer C++ symbol, unless the caller vouches for the stack.
constexpr size_t max_short_symbol_bytes = DEMANGLE_RECURSION_LIMIT / 2;
constexpr uint64_t max_stack_bytes = uint64_t{512} << 20;
constexpr int64_t max_cpu_ns = 500'000'000;

// Ends a name that was cut, and closes its brackets so that reports can still tell the function from its arguments.
std::string with_ellipsis(std::string start) {
  start.erase(start.find_last_not_of("<>(), ") + 1);
  std::string closers;
  for (const char c : start) {
    if (c == '<' || c == '(') closers += c == '<' ? '>' : ')';
    if (!closers.empty() && c == closers.back()) closers.pop_back();
  }
  constexpr size_t max_closers = 1024;
  closers.resize(std::min(closers.size(), max_closers));
  return start.append("...").append(closers.rbegin(), closers.rend());
}

// One run of libiberty's callback demanglers. They take no lock and own nothing, so they can be left at any point.
class Demangling {
 public:
  explicit Demangling(const char* symbol) : symbol_(symbol) {}

  void run() {
    if (setjmp(when_full_) != 0) return;  // An exception would have to pass through C.
    // Rust's older symbols are valid C++ symbols too, so Rust comes first.
    whole_ = rust_demangle_callback(symbol_, DMGL_PARAMS, append, this) != 0;
    if (whole_) return;
    size_ = 0;
    whole_ = cplus_demangle_v3_callback(symbol_, DMGL_PARAMS | DMGL_NO_RECURSE_LIMIT, append, this) != 0;
  }

  // libiberty also gives up printing after 1,024 nested or listed types. The start of such a name is still right.
  [[nodiscard]] std::string name() const {
    std::string text(text_.data(), size_);
    if (whole_) return text;
    return size_ > max_short_symbol_bytes ? with_ellipsis(std::move(text)) : symbol_;
  }

 private:
  static void append(const char* piece, size_t size, void* self) {
    Demangling& run = *static_cast<Demangling*>(self);
    const size_t fitting = std::min(size, max_name_bytes - run.size_);
    std::copy_n(piece, fitting, run.text_.data() + run.size_);
    run.size_ += fitting;
    if (fitting < size) std::longjmp(run.when_full_, 1);
  }

  const char* symbol_;
  std::array<char, max_name_bytes> text_;
  size_t size_ = 0;
  bool whole_ = false;
  std::jmp_buf when_full_;
};

uint64_t occurrences(std::string_view text, std::initializer_list<std::string_view> parts) {
  uint64_t count = 0;
  for (const std::string_view part : parts) {
    for (size_t at = 0; (at = text.find(part, at)) != std::string_view::npos; ++at) ++count;
  }
  return count;
}

// Two steps can take exponential time and print nothing: the search for a parameter pack follows every back reference
// (S), and a conversion operator (cv) is parsed with backtracking.
bool needs_own_thread(std::string_view symbol) {
  return symbol.size() > max_short_symbol_bytes || occurrences(symbol, {"cv"}) > 8 ||
         (std::ranges::count(symbol, 'S') > 32 && occurrences(symbol, {"Dp", "sp", "sZ", "sP"}) > 0);
}

// An upper bound on the demangler's stack. Few of its pages are ever touched. The parser may recurse at each character,
// and the printer has an array of 16 bytes for each pair of a template (I) and a reference to a template parameter,
// counting each of them up to twice.
uint64_t stack_bytes_for(std::string_view symbol) {
  const uint64_t pairs = occurrences(symbol, {"I"}) * occurrences(symbol, {"RT", "RS", "OT", "OS"});
  return (uint64_t{4} << 20) + 1024 * symbol.size() + 64 * pairs;
}

int64_t nanoseconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

void* run_until_cancelled(void* demangling) {
  pthread_setcanceltype(PTHREAD_CANCEL_ASYNCHRONOUS, nullptr);
  static_cast<Demangling*>(demangling)->run();
  pthread_setcanceltype(PTHREAD_CANCEL_DEFERRED, nullptr);
  return nullptr;
}

// Leaves the work undone if there is no room for the stack, and unfinished when its CPU time is up.
void run_on_own_thread(Demangling& demangling, uint64_t stack_bytes) {
  if (stack_bytes > max_stack_bytes) return;
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, stack_bytes);
  pthread_t thread{};
  const int error = pthread_create(&thread, &attributes, run_until_cancelled, &demangling);
  pthread_attr_destroy(&attributes);
  if (error != 0) return;

  for (clockid_t cpu{}; pthread_getcpuclockid(thread, &cpu) == 0;) {
    if (nanoseconds_on(cpu) > max_cpu_ns) {
      pthread_cancel(thread);
      break;
    }
    const int64_t until_ns = nanoseconds_on(CLOCK_REALTIME) + max_cpu_ns / 10;
    const timespec until{until_ns / 1'000'000'000, until_ns % 1'000'000'000};
    if (pthread_timedjoin_np(thread, nullptr, &until) == 0) return;
  }
  pthread_join(thread, nullptr);
}

}  // namespace

std::string demangle(const char* symbol) {
  Demangling demangling(symbol);
  needs_own_thread(symbol) ? run_on_own_thread(demangling, stack_bytes_for(symbol)) : demangling.run();
  return demangling.name();
}

std::string function_name(std::string_view symbol) {
  // Cutting at any dot would damage Rust's symbols, and OpenMP's f._omp_fn.0 is a function of its own.
  for (const std::string_view suffix :
       {"@", ".cold", ".constprop.", ".isra.", ".llvm.", ".localalias", ".lto_priv.", ".part.", ".__uniq."}) {
    const size_t at = symbol.rfind(suffix);
    if (at == std::string_view::npos || at == 0 || symbol[at - 1] == '.') continue;
    symbol = symbol.substr(0, symbol.find(suffix));
  }
  return demangle(std::string(symbol).c_str());
}

}  // namespace tinyprof::symbols
