#include "tests/ledger/transcript.h"

#include <fmt/format.h>

#include "shared/base/error.h"
#include "shared/base/file.h"
#include "shared/ledger/files/open.h"
#include "shared/ledger/model/names.h"

namespace tinyprof::test {
namespace {

using namespace ledger;

std::string sentence(const Event& e) {
  std::string text = fmt::format(
      "{} {} op={}<{} id={} at={}<{} len={}<{} time={} stack={} scope={} allocator={} align={} thread={} {} {} {} {} "
      "{}",
      e.seq, name_of(e.kind), e.operation_id, e.parent_operation_id, e.allocation_id, e.address, e.old_address, e.len,
      e.old_len, e.time_ns, e.stack_id, e.scope_id, e.allocator_id, e.alignment, e.thread, name_of(e.layer),
      name_of(e.producer), name_of(e.call), e.succeeded ? "succeeded" : "failed", e.tracked ? "tracked" : "untracked");
  if (e.detail == nullptr || *e.detail == Detail{}) return text;
  const Detail& d = *e.detail;
  return text + fmt::format(" | {} {} {} {} {} {} {} {} {} {} {} {} '{}' '{}' '{}' {}", d.return_address,
                            d.recording_failures, d.producer_id, d.generation, d.owner_cookie,
                            name_of(d.lifecycle_disposition), name_of(d.lifecycle_reason), d.retains_freed_memory,
                            d.lifecycle_instrumented, d.observation_prefix_complete, d.protection, d.page_flags,
                            d.label, d.scope, d.note.topic, d.note.json);
}

}  // namespace

void Transcript::executable(const Digest& sha256) { items.push_back("executable " + to_hex(sha256)); }

void Transcript::coverage(const Coverage& coverage) {
  std::string text = fmt::format("coverage {} {}", name_of(coverage.universe), coverage.observer_control_operations);
  for (const auto& category : coverage_categories) text.append(" ").append(name_of(coverage.*category.member));
  items.push_back(text);
}

void Transcript::stack(const Stack& stack, const FrameTree& tree) {
  items.push_back(fmt::format("stack {} [{}] {} {} {} {}", stack.id, fmt::join(call_addresses(stack, tree), " "),
                              stack.truncated, stack.unwind_failed, stack.missing_return_address,
                              stack.no_unwind_info));
}

void Transcript::events(std::span<const Event> events) {
  for (const Event& event : events) {
    if (event.wraps) items.push_back(sentence(wrapped_call(event)));
    items.push_back(sentence(event));
  }
}

std::vector<std::string> items_of(const Play& play) {
  Transcript transcript;
  play(transcript, [] {});
  return transcript.items;
}

std::string encoded(Encoding encoding, const Play& play, WorkerPool* workers) {
  const MemoryFile file;
  const auto writer = open_writer(file.path, encoding);
  writer->use_workers(workers);
  play(*writer, [&] { writer->flush(); });
  writer->flush();
  return read_file(file.path, UINT32_MAX);
}

Transcript decoded(std::string_view bytes, WorkerPool* workers) {
  const MemoryFile file;
  write_all(file.fd.get(), bytes, file.path);
  return decoded_file(file.path, workers);
}

Transcript decoded_file(const std::string& path, WorkerPool* workers) {
  Transcript transcript;
  try {
    const auto reader = open_reader(path);
    if (workers != nullptr) reader->use_workers(*workers);
    transcript.whole = reader->read(transcript);
  } catch (const Error& error) {
    transcript.error = error.name();
    transcript.place = error.place().substr(path.size());
    transcript.cause = error.cause();
  }
  return transcript;
}

}  // namespace tinyprof::test
