#include "analyzer/replay/verdict.h"

#include <fmt/core.h>

#include <filesystem>

#include "shared/base/units.h"
#include "shared/ledger/files/open.h"

namespace tinyprof::analyzer {
namespace {

class Judge {
 public:
  Judge(ReplayResult& ledger, Findings& findings, const ReplayOptions& options)
      : ledger_(ledger), findings_(findings), options_(options) {}

  void sequence() {
    if (findings_.sequence_fault) throw Error(*findings_.sequence_fault);
    if (findings_.sequence_gap && findings_.skipped_seqs > findings_.lost_events) throw Error(*findings_.sequence_gap);
    const bool unwritten = ledger_.events == 0 && (options_.may_be_unwritten || findings_.cut_short);
    if (!findings_.started && !unwritten) {
      throw Error("IncompleteEventSequence",
                  ledger_.events == 0 ? "the ledger holds no events" : "the ledger has no trace.start", findings_.file);
    }
    if (!findings_.stopped) {
      incomplete({"IncompleteEventSequence",
                  "there is no trace.stop: the recording is still being written, or was cut short",
                  findings_.last_place, "the figures are those up to where it ends", true});
    } else if (findings_.cut_short) {
      incomplete(
          {"IncompleteEventSequence", "the file ends in the middle of what follows trace.stop", findings_.last_place});
    }
    if (findings_.lost_events != 0) incomplete(events_lost(findings_.lost_events, findings_.last_place));
  }

  void metadata() {
    if (findings_.second_executable) throw Error(*findings_.second_executable);
    // Our recorder cannot hash a program that may be run but not read, and has the names without it.
    if (!ledger_.executable && ledger_.heap_recorded()) {
      refuse_unless(!findings_.stopped || ledger_.process,
                    {"MissingExecutableIdentity", "no line says which executable was recorded", findings_.file});
    }
    if (!findings_.has_coverage && ledger_.heap_recorded()) {
      incomplete({"MissingCoverageManifest", "no coverage line says what the recorder could observe", findings_.file,
                  "reports give the boundary preset"});
    }
  }

  void stacks() {
    if (findings_.unattributed) throw Error(*findings_.unattributed);
    if (findings_.first_partial_stack) {
      Reason reason = *findings_.first_partial_stack;
      if (findings_.partial_stacks > 1) {
        reason.cause += fmt::format(", and {} more are partial", format_count(findings_.partial_stacks - 1));
      }
      incomplete(std::move(reason));
    }
    if (!findings_.undefined_stacks.empty()) {
      const auto& [stack, place] = *findings_.undefined_stacks.begin();
      refuse_unless(!findings_.stopped,
                    {"MissingStackDefinition",
                     fmt::format("stack {} is used here, but no line defines it", ledger_.stacks[stack].id), place});
    }
  }

  void executable() {
    ledger_.names.use_debug_folders(options_.debug_folders);
    if (!ledger_.executable) return;
    const std::filesystem::path binary = options_.binary.value_or(ledger::executable_copy_of(ledger_.path));
    std::error_code ignored;
    if (!std::filesystem::is_regular_file(binary, ignored)) {
      if (ledger_.process && !options_.binary) return;
      const bool piped = ledger_.path == "-" && !options_.binary;
      return incomplete({"MissingExecutableArtifact",
                         fmt::format("there is no {} to take names from", piped ? "executable" : binary.string()),
                         findings_.file, "name the recorded program with --binary"});
    }
    const Digest actual = digest_of_file(binary);
    if (actual != *ledger_.executable) {
      throw Error("ExecutableIdentityMismatch",
                  fmt::format("{} is not the program that was recorded: its SHA-256 is {}, and the ledger's is {}",
                              binary.string(), to_hex(actual), to_hex(*ledger_.executable)),
                  findings_.file);
    }
    if (!ledger_.process) ledger_.names.use_executable(binary);
  }

  void causes() {
    // Where events are known to be missing, so are parents and ids.
    if (!findings_.stopped || findings_.lost_events != 0) return;
    if (!findings_.orphans.empty()) throw_dangling();
    if (findings_.missing_operation) {
      throw Error(
          "NonContiguousCausalOperations",
          fmt::format("operation {} is missing, though lower and higher ones are there", *findings_.missing_operation),
          findings_.last_place);
    }
  }

  void observation() {
    for (const Reason& reason : findings_.blind_spots) incomplete(reason);
    if (!ledger_.heap_recorded() && findings_.blind_spots.empty()) incomplete(heap_not_recorded(findings_.file));
    if (findings_.met_unknown_thread) {
      incomplete({"UnknownThreadNames", "--thread leaves out the threads whose names could not be read", findings_.file,
                  "a seccomp filter must allow prctl(PR_GET_NAME)", true});
    }
  }

 private:
  void incomplete(Reason reason) { refuse_unless(true, std::move(reason)); }

  void refuse_unless(bool excused, Reason reason) {
    if (!excused || options_.strict) throw refusal(reason);
    ledger_.reasons.push_back(std::move(reason));
  }

  [[noreturn]] void throw_dangling() {
    for (const Orphan& orphan : findings_.orphans) {
      if (orphan.stack != 0 || orphan.return_address != 0) continue;
      throw Error("MissingDanglingParentSite",
                  fmt::format("operation {} names the missing operation {} as its parent, and has no stack or "
                              "return address to tell where it was",
                              orphan.event.operation_id, orphan.event.parent_operation_id),
                  orphan.place);
    }
    const Orphan& first = findings_.orphans.front();
    const Error error("DanglingParentOperation",
                      fmt::format("operation {} names operation {} as its parent, which never follows it",
                                  first.event.operation_id, first.event.parent_operation_id),
                      first.place);
    throw DanglingParents(error, std::make_shared<DanglingParents::Evidence>(
                                     DanglingParents::Evidence{std::move(ledger_), std::move(findings_.orphans)}));
  }

  ReplayResult& ledger_;
  Findings& findings_;
  const ReplayOptions& options_;
};

}  // namespace

void judge(ReplayResult& ledger, Findings findings, const ReplayOptions& options) {
  Judge judge(ledger, findings, options);
  judge.sequence();
  if (options.matches == nullptr) findings.matches.require(options.window, findings.file);
  judge.metadata();
  judge.stacks();
  judge.executable();
  judge.causes();
  judge.observation();
  if (ledger.has_unread_scans && ledger.scans.empty() && ledger.dropped_events != 0 && ledger.end)
    ledger.end->not_scanned = "--max-size has dropped its scans";
}

}  // namespace tinyprof::analyzer
