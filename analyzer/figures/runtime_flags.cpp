#include "analyzer/figures/runtime_flags.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "analyzer/render/cells.h"
#include "analyzer/render/rows.h"
#include "shared/attribution/installed_code.h"

namespace tinyprof::analyzer {
namespace {

enum RuntimeFlag : uint8_t {
  node_map,
  node_interpreter,
  java_frames,
  java_unlock,
  java_map,
  java_compile,
  java_inline
};
constexpr std::array<std::string_view, 7> runtime_flags{"--perf-basic-prof",
                                                        "--interpreted-frames-native-stack",
                                                        "-XX:+PreserveFramePointer",
                                                        "-XX:+UnlockDiagnosticVMOptions",
                                                        "-XX:+DumpPerfMapAtExit",
                                                        "-Xcomp",
                                                        "-XX:-Inline"};
constexpr unsigned bit_of(RuntimeFlag flag) { return 1U << flag; }

// What a stack has, from some frame outwards.
struct StackTraits {
  bool is_known = false;
  bool has_unnamed_code = false;  // Of these two, only generated code.
  bool has_named_code = false;
  bool ends_in_generated_code = false;
  bool has_entered_javascript = false;
  bool has_v8_interpreter = false;
  bool has_interpreted_name = false;
  bool has_java_interpreter = false;  // With no method of the program's own nearer to the allocation.
};

// Computes each node of the frame tree once.
class TraitFinder {
 public:
  explicit TraitFinder(const ReplayResult& ledger) : ledger_(ledger), by_node_(ledger.stacks.tree().size()) {
    by_node_[0].is_known = true;
  }

  StackTraits of(uint32_t leaf) {
    const ledger::FrameTree& tree = ledger_.stacks.tree();
    for (uint32_t node = leaf; !by_node_[node].is_known; node = tree[node].caller) pending_.push_back(node);
    for (; !pending_.empty(); pending_.pop_back()) {
      const ledger::FrameNode& frame = tree[pending_.back()];
      by_node_[pending_.back()] = with_frame(by_node_[frame.caller], frame);
    }
    return by_node_[leaf];
  }

 private:
  [[nodiscard]] StackTraits with_frame(StackTraits traits, const ledger::FrameNode& frame) const {
    const std::span<const ledger::SourceFrame> names = ledger_.names.known_frames(frame.address);
    const std::string_view function = names.empty() ? std::string_view() : names.back().function;
    traits.has_v8_interpreter |= function == "Builtins_InterpreterEntryTrampoline";
    // Debian's libnode is stripped, so any of its unnamed code below JavaScript's entry may be the interpreter.
    traits.has_v8_interpreter |=
        traits.has_entered_javascript && function.empty() && is_node_file(ledger_.names.module_path(frame.address));
    traits.has_entered_javascript |= function.starts_with("v8::internal::Execution::Call");
    if (ledger_.names.module(frame.address) != nullptr || function.starts_with("Builtins_")) return traits;
    // A stack ends in HotSpot's stub for deoptimisation whatever the flags.
    traits.ends_in_generated_code |= frame.caller == 0 && !function.ends_with("Blob");
    (names.empty() ? traits.has_unnamed_code : traits.has_named_code) = true;
    if (names.empty()) return traits;
    // node's main script runs once, and so is never compiled.
    traits.has_interpreted_name |= names.back().file.starts_with("node:internal/main/");
    if (function == "Interpreter") traits.has_java_interpreter = true;
    if (InstalledCode::of_generated(names.back()) == Provenance::own) traits.has_java_interpreter = false;
    return traits;
  }

  const ReplayResult& ledger_;
  std::vector<StackTraits> by_node_;
  std::vector<uint32_t> pending_;
};

// Those on the command line. The ones from NODE_OPTIONS or JAVA_TOOL_OPTIONS show only in their effect.
unsigned flags_given(const ledger::ProcessNote& process) {
  unsigned given = 0;
  for (std::string argument : process.argv) {
    if (argument.starts_with("-J-")) argument.erase(0, 2);  // As javac and the JDK's other tools take them.
    std::ranges::replace(argument, '_', '-');               // V8 takes either.
    for (size_t flag = 0; flag < runtime_flags.size(); ++flag)
      given |= argument == runtime_flags[flag] ? 1U << flag : 0;
  }
  return given;
}

}  // namespace

void MissingRuntimeFlags::add(const ReplayResult& ledger, std::span<const Charge> charges) {
  if (!ledger.process) return;
  const bool is_java = ledger.names.has_module(is_jvm_file);
  if (!is_java && !ledger.names.has_module(is_node_file)) return;

  TraitFinder finder(ledger);
  bool has_names = false;
  // A flag that was given is not asked for again: some of node's own functions have no name even so.
  unsigned given = flags_given(*ledger.process);
  for (StackIndex stack = 0; stack < ledger.stacks.size(); ++stack) {
    const StackTraits traits = finder.of(ledger.stacks[stack].leaf);
    has_names |= traits.has_named_code;
    if (traits.has_interpreted_name) given |= bit_of(node_interpreter);
  }
  const bool ran_on = !ledger.ended_ns();
  Advice& advice = is_java ? java_ : node_;
  for (const Charge& charge : charges) {
    const ledger::Stack& stack = ledger.stacks[charge.stack];
    const StackTraits traits = finder.of(stack.leaf);
    unsigned flags = 0;
    bool needs_dump = false;
    if (is_java) {
      if (traits.ends_in_generated_code && stack.no_unwind_info) flags |= bit_of(java_frames);
      // Compiling alone would fold small methods into their callers.
      if (traits.has_java_interpreter && (given & bit_of(java_compile)) == 0)
        flags |= bit_of(java_compile) | bit_of(java_inline);
      if (traits.has_unnamed_code && !has_names) {
        needs_dump = ran_on;
        if (!ran_on && (given & bit_of(java_map)) == 0) flags |= bit_of(java_unlock) | bit_of(java_map);
      }
    } else if (!has_names && (traits.has_unnamed_code || traits.has_v8_interpreter)) {
      flags = bit_of(node_map) | bit_of(node_interpreter);
    } else if (traits.has_v8_interpreter) {
      flags = bit_of(node_interpreter);
    }
    flags &= ~given;
    if (flags == 0 && !needs_dump) continue;
    advice.value += charge.value;
    advice.flags |= flags;
    if (needs_dump) advice.running_pid = ledger.pid();
  }
}

std::vector<MissingRuntimeFlags::Remedy> MissingRuntimeFlags::remedies(Cost cost, uint64_t total) const {
  std::vector<Remedy> remedies;
  for (const auto& [runtime, advice] : {std::pair<std::string_view, Advice>{"node", node_}, {"java", java_}}) {
    if (advice.value == 0 || advice.value < total / 100) continue;
    Remedy& remedy = remedies.emplace_back();
    remedy.runtime = runtime;
    remedy.value = advice.value;
    for (size_t flag = 0; flag < runtime_flags.size(); ++flag) {
      if ((advice.flags >> flag & 1) != 0) remedy.flags.emplace_back(runtime_flags[flag]);
    }
    if (advice.running_pid != 0) remedy.command = fmt::format("jcmd {} Compiler.perfmap", advice.running_pid);
    remedy.notice = fmt::format(
        "{} of {} is in stacks whose {} are missing or unnamed. To see them:", share_cell(advice.value, total),
        info(cost).name, runtime == "node" ? "JavaScript functions" : "Java methods");
    if (!remedy.flags.empty()) remedy.steps.push_back(fmt::format("give {} {}", runtime, fmt::join(remedy.flags, " ")));
    if (!remedy.command.empty()) remedy.steps.push_back("before the recording ends, run " + remedy.command);
  }
  return remedies;
}

void MissingRuntimeFlags::write(Output& out, Cost cost, uint64_t total) const {
  for (const Remedy& remedy : remedies(cost, total)) {
    if (out.is_text()) {
      out.line(Style::warning, "{}", remedy.notice);
      for (const std::string& step : remedy.steps) out.print("  {}\n", step);
      continue;
    }
    Row(out, "runtime_flags")
        .word("runtime", remedy.runtime)
        .word("cost", info(cost).name)
        .number("value", remedy.value)
        .texts("flags", remedy.flags)
        .text("command", remedy.command);
  }
}

}  // namespace tinyprof::analyzer
