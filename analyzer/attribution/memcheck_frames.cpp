#include "analyzer/attribution/memcheck_frames.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>
#include <fmt/core.h>
#include <fnmatch.h>

#include <algorithm>
#include <array>

#include "shared/attribution/function_names.h"
#include "shared/base/text.h"
#include "shared/symbols/demangle.h"

namespace tinyprof::analyzer {
namespace {

// The symbols of a C++ function up to their parameters, by the Itanium ABI: a::b is _ZN1a1bE.
std::vector<std::string> mangled_prefixes(const std::vector<std::string>& parts) {
  std::string scopes;
  for (const std::string& part : std::span(parts).first(parts.size() - 1)) {
    scopes += scopes.empty() && part == "std" ? "St" : fmt::format("{}{}", part.size(), part);
  }
  const std::string& last = parts.back();
  std::vector<std::string> endings{fmt::format("{}{}", last.size(), last)};
  if (scopes.empty() || scopes == "St") return {"_Z" + scopes + endings[0], "_ZL" + scopes + endings[0]};
  endings.push_back("L" + endings[0]);  // A static function.
  if (last == parts[parts.size() - 2]) endings = {"C1", "C2"};
  if (last.starts_with('~')) endings = {"D0", "D1", "D2"};
  std::vector<std::string> prefixes;
  for (const std::string& ending : endings) {
    for (const char* start : {"_ZN", "_ZNK"}) prefixes.push_back(fmt::format("{}{}{}E", start, scopes, ending));
  }
  return prefixes;
}

// memcheck's only wildcards are * and ?.
std::string for_fnmatch(const std::string& glob) { return absl::StrReplaceAll(glob, {{"\\", "\\\\"}, {"[", "\\["}}); }

}  // namespace

MemcheckFrame MemcheckFrame::of(const ledger::SourceFrame& frame, std::string_view module, bool is_inlined) {
  MemcheckFrame made{frame.function,
                     {frame.function.empty() ? "???" : frame.function},
                     std::string(module),
                     std::string(without_folder(frame.file)),
                     frame.line};
  if (frame.function.starts_with("__libc_start_")) made.symbols.emplace_back("(below main)");
  if (frame.function.find_first_of("(:") == std::string::npos) return made;
  const std::vector<std::string> parts = absl::StrSplit(bare_name(frame.function), "::");
  std::ranges::move(mangled_prefixes(parts), std::back_inserter(made.symbols));
  if (is_inlined) made.symbols.push_back(parts.back());  // It has no symbol, so memcheck takes DWARF's plain name.
  return made;
}

MemcheckFrame MemcheckFrame::of_allocator(std::span<const std::string_view> symbols) {
  return {"",
          {symbols.begin(), symbols.end()},
          "/usr/libexec/valgrind/vgpreload_memcheck-amd64-linux.so",
          "vg_replace_malloc.c"};
}

std::vector<std::vector<MemcheckFrame>> memcheck_frames_of(Call call) {
  using namespace std::string_view_literals;
  const auto frame = [](std::string_view symbol) { return MemcheckFrame::of_allocator({&symbol, 1}); };
  const MemcheckFrame own = frame(name_of(call));
  switch (call) {
    case Call::operator_new:
      return {{MemcheckFrame::of_allocator(std::array{"_Znwm"sv, "_ZnwmRKSt9nothrow_t"sv, "_ZnwmSt11align_val_t"sv,
                                                      "_ZnwmSt11align_val_tRKSt9nothrow_t"sv})}};
    case Call::operator_new_array:
      return {{MemcheckFrame::of_allocator(std::array{"_Znam"sv, "_ZnamRKSt9nothrow_t"sv, "_ZnamSt11align_val_t"sv,
                                                      "_ZnamSt11align_val_tRKSt9nothrow_t"sv})}};
    // memcheck's own functions call each other, and whether the outer one is seen depends on its version.
    case Call::realloc:
    case Call::reallocarray: return {{own}, {frame("realloc")}, {frame("malloc")}, {frame("malloc"), own}};
    case Call::aligned_alloc:
    case Call::posix_memalign:
    case Call::valloc: return {{own}, {frame("memalign")}, {frame("memalign"), own}};
    default: return {{own}};
  }
}

FrameMatcher::FrameMatcher(const FramePattern& pattern)
    : kind_(pattern.kind), line_(pattern.line), globs_{for_fnmatch(pattern.glob)} {
  const std::string& glob = pattern.glob;
  if (kind_ != FramePattern::Kind::function) return;
  if (glob.find_first_of("*?") == std::string::npos) {
    if (symbols::is_mangled(glob)) demangled_ = symbols::function_name(glob);
    // DWARF's name of an inlined template has its arguments: make_unique<Session>.
    if (glob.find('<') != std::string::npos) globs_.push_back(for_fnmatch(bare_name(glob)));
    return;
  }
  // A frame's symbols end at the E before the parameters, so parameters of built-in types are not compared.
  const size_t end = glob.rfind('E');
  if (glob.starts_with("_Z") && end != std::string::npos && glob.find_first_of("0123456789", end) == std::string::npos)
    globs_.push_back(for_fnmatch(glob.substr(0, end + 1)));
}

bool FrameMatcher::matches(const MemcheckFrame& frame) const {
  if (kind_ == FramePattern::Kind::function) return matches_function(frame);
  const std::string& text = kind_ == FramePattern::Kind::object ? frame.object : frame.file;
  return fnmatch(globs_[0].c_str(), text.c_str(), 0) == 0 && (line_ == 0 || line_ == frame.line);
}

bool FrameMatcher::matches_function(const MemcheckFrame& frame) const {
  if (!demangled_.empty() && !frame.function.empty()) {
    // Debug information names some functions without their parameters.
    const bool is_whole = frame.function.find(')') != std::string::npos;
    return demangled_ == frame.function || (!is_whole && bare_name(demangled_) == bare_name(frame.function));
  }
  return std::ranges::any_of(globs_, [&](const std::string& glob) {
    return std::ranges::any_of(
        frame.symbols, [&](const std::string& symbol) { return fnmatch(glob.c_str(), symbol.c_str(), 0) == 0; });
  });
}

}  // namespace tinyprof::analyzer
