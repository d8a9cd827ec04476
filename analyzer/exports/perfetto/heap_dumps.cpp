#include "analyzer/exports/perfetto/heap_dumps.h"

#include "analyzer/attribution/label_tree.h"
#include "shared/base/digest.h"
#include "shared/base/member_pointer.h"

namespace tinyprof::analyzer::perfetto {
namespace {

// Keeps packets far below the size that readers buffer.
constexpr size_t stacks_per_packet = 500;

// One distinct list of frames, which the importer wants under exactly one id.
struct CallstackTotals {
  uint32_t id = 0;
  RunningTotals at_peak;
  RunningTotals at_end;
};

class DumpWriter {
 public:
  DumpWriter(Sequence& sequence, const Receipt::Process& process, const ReplayResult& ledger)
      : sequence_(sequence), process_(process), ledger_(ledger) {}

  std::vector<CallstackTotals> intern_callstacks(const HeapHistory& history) {
    LabelTree tree;
    tree.use_stacks(ledger_.stacks, [this](uint64_t address) { return intern_frames(address); });
    Numbering<uint32_t> ids;
    std::vector<CallstackTotals> callstacks;
    for (StackIndex stack = 0; stack < history.accounts().size(); ++stack) {
      const HeapHistory::Account& account = history.accounts()[stack];
      if (account.now.allocated.blocks == 0) continue;
      const uint32_t node = tree.add(stack);
      const uint32_t id = ids.of(node, [&](uint32_t iid) {
        callstacks.emplace_back().id = iid;
        intern_callstack(iid, tree.labels(node));
      });
      callstacks[id - 1].at_peak += account.at_peak;
      callstacks[id - 1].at_end += account.now;
    }
    return callstacks;
  }

  void dump(uint64_t time_ns, std::span<const CallstackTotals> callstacks,
            MemberPointer<CallstackTotals, RunningTotals> when) {
    while (!callstacks.empty()) {
      const auto part = callstacks.first(std::min(stacks_per_packet, callstacks.size()));
      callstacks = callstacks.subspan(part.size());
      sequence_.packet([&](Message<Packet>& packet) {
        packet.add_uint64(Packet::timestamp, time_ns);
        Message<ProfilePacket> profile(packet, Packet::profile_packet);
        profile.add_uint64(ProfilePacket::index, next_index_++);
        profile.add_bool(ProfilePacket::continued, !callstacks.empty());
        Message<HeapDump> dump(profile, ProfilePacket::process_dumps);
        describe(dump, time_ns);
        for (const CallstackTotals& callstack : part) add_sample(dump, callstack.id, callstack.*when);
      });
    }
  }

 private:
  void describe(Message<HeapDump>& dump, uint64_t time_ns) const {
    const uint64_t interval = std::max<uint64_t>(ledger_.sample_bytes(), 1);
    dump.add_uint64(HeapDump::pid, process_.pid);
    dump.add_uint64(HeapDump::timestamp, time_ns);
    dump.add_bool(HeapDump::from_startup, process_.origin != Origin::attach);
    dump.add_string(HeapDump::heap_name, "libc.malloc");
    dump.add_uint64(HeapDump::sampling_interval_bytes, interval);
    dump.add_uint64(HeapDump::orig_sampling_interval_bytes, interval);
  }

  static void add_sample(Message<HeapDump>& dump, uint32_t id, const RunningTotals& totals) {
    if (totals.allocated.blocks == 0) return;
    Message<HeapSample> sample(dump, HeapDump::samples);
    sample.add_uint64(HeapSample::callstack_id, id);
    sample.add_uint64(HeapSample::self_allocated, totals.allocated.bytes);
    sample.add_uint64(HeapSample::self_freed, totals.freed.bytes);
    sample.add_uint64(HeapSample::alloc_count, totals.allocated.blocks);
    sample.add_uint64(HeapSample::free_count, totals.freed.blocks);
  }

  void intern_callstack(uint32_t iid, const std::vector<uint32_t>& innermost_first) {
    {
      Message<Callstack> callstack(sequence_.interned(), Interned::callstacks);
      callstack.add_uint64(Callstack::iid, iid);
      for (size_t depth = innermost_first.size(); depth > 0; --depth) {
        callstack.add_uint64(Callstack::frame_ids, innermost_first[depth - 1]);
      }
    }
    if (iid % stacks_per_packet == 0) sequence_.packet([](Message<Packet>&) {});
  }

  uint32_t intern_mapping(const ledger::ModuleNote& module) {
    return mappings_.of(std::pair(module.path, module.build_id), [&](uint32_t iid) {
      const uint32_t build_id = sequence_.intern(Interned::build_ids, from_hex(module.build_id));
      std::vector<uint32_t> pieces;
      for (const auto& piece : std::filesystem::path(module.path).relative_path()) {
        pieces.push_back(sequence_.intern(Interned::mapping_paths, piece));
      }
      Message<MappingField> mapping(sequence_.interned(), Interned::mappings);
      mapping.add_uint64(MappingField::iid, iid);
      mapping.add_uint64(MappingField::build_id, build_id);
      mapping.add_uint64(MappingField::start, module.start);
      mapping.add_uint64(MappingField::end, module.end);
      for (const uint32_t piece : pieces) mapping.add_uint64(MappingField::path_string_ids, piece);
    });
  }

  uint32_t intern_frame(uint32_t mapping, uint64_t offset, const ledger::SourceFrame& source) {
    const uint32_t name = sequence_.intern(Interned::function_names, source.function);
    const uint32_t file = source.file.empty() ? 0 : sequence_.intern(Interned::source_paths, source.file);
    return frames_.of(std::tuple(mapping, offset, name), [&](uint32_t iid) {
      Message<Frame> frame(sequence_.interned(), Interned::frames);
      frame.add_uint64(Frame::iid, iid);
      frame.add_uint64(Frame::function_name_id, name);
      frame.add_uint64(Frame::mapping_id, mapping);
      frame.add_uint64(Frame::rel_pc, offset);
      if (file == 0) return;
      frame.add_uint64(Frame::source_path_iid, file);
      frame.add_uint32(Frame::line_number, source.line);
    });
  }

  // One for each level of inlining.
  std::vector<uint32_t> intern_frames(uint64_t address) {
    static const ledger::ModuleNote no_module{.path = "unknown", .build_id = {}};
    const ledger::ModuleNote* found = ledger_.names.module(address);
    const ledger::ModuleNote& module = found != nullptr ? *found : no_module;
    const uint32_t mapping = intern_mapping(module);
    if (address == 0) return {intern_frame(mapping, 0, {.function = no_stack_name, .file = {}})};
    std::vector<uint32_t> ids;
    for (const ledger::SourceFrame& source : ledger_.names.frames(address)) {
      ids.push_back(intern_frame(mapping, address - module.bias, source));
    }
    return ids;
  }

  Sequence& sequence_;
  const Receipt::Process& process_;
  const ReplayResult& ledger_;
  Numbering<std::pair<std::string, std::string>> mappings_;
  Numbering<std::tuple<uint32_t, uint64_t, uint32_t>> frames_;
  uint64_t next_index_ = 0;
};

}  // namespace

void write_heap_dumps(Sequence& sequence, const Receipt::Process& process, const ReplayResult& ledger,
                      const HeapHistory& history) {
  DumpWriter writer(sequence, process, ledger);
  std::vector<CallstackTotals> callstacks = writer.intern_callstacks(history);
  // The viewer tells dumps apart by their times.
  const uint64_t end_ns = std::max(process.end_ns, history.peak_time_ns() + 1);
  writer.dump(history.peak_time_ns(), callstacks, &CallstackTotals::at_peak);
  writer.dump(end_ns, callstacks, &CallstackTotals::at_end);
  if (process.ended != ledger::EndKind::exec) return;

  // The viewer adds up all the dumps of a pid, and would show this image's blocks as the next one's.
  for (CallstackTotals& callstack : callstacks) callstack.at_end.freed = callstack.at_end.allocated;
  writer.dump(end_ns + 1, callstacks, &CallstackTotals::at_end);
}

}  // namespace tinyprof::analyzer::perfetto
