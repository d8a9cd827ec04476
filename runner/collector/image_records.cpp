// The part of ImageLedger that takes records from the rings.
#include <sys/mman.h>

#include <algorithm>
#include <filesystem>

#include "runner/blind_spots/descriptions.h"
#include "runner/collector/image_ledger.h"
#include "runner/events/page_events.h"
#include "runner/glibc/malloc_settings.h"
#include "shared/freestanding/saturating.h"

namespace tinyprof::runner {
namespace {

using ledger::Kind;
using protocol::Topic;
using protocol::Type;

constexpr uint64_t records_between_releases = 4096;

// Files are left out, such as the locales that nearly every program maps. RSS shows what is read of them.
uint64_t mapped_after(const ledger::Event& page_event, uint64_t before) {
  if (!page_event.succeeded) return before;
  const bool is_file = page_event.detail != nullptr && (page_event.detail->page_flags & MAP_ANONYMOUS) == 0;
  switch (page_event.kind) {
    case Kind::map: return is_file ? before : before + page_event.len;
    case Kind::remap: return excess(before + page_event.len, page_event.old_len);
    case Kind::unmap: return excess(before, std::max(page_event.len, page_event.old_len));
    default: return before;
  }
}

// Whether taking it uses nothing that another image uses.
bool is_own(const Record& record) {
  constexpr std::array own{Topic::thread,    Topic::thread_name, Topic::scope_enter, Topic::scope_exit, Topic::mark,
                           Topic::releasing, Topic::allocator,   Topic::python,      Topic::python_code};
  return record.head.type != Type::message || std::ranges::count(own, record.fixed<protocol::Message>().topic) != 0;
}

}  // namespace

// Tells the sampler which memory is the agent's, and tells the agent its release allowance.
void ImageLedger::share_with_rings(const Merge& merge) {
  for (; rings_known_ < merge.rings().size(); ++rings_known_) {
    const protocol::RingHeader& ring = merge.rings()[rings_known_].header();
    if (ring.writer_bytes != 0) memory_.add_profiler_memory(ring.writer_address, ring.writer_bytes);
  }
  if (first_ring_ == nullptr || allowance_told_ == memory_.release_allowance()) return;
  allowance_told_ = memory_.release_allowance();
  first_ring_->release_allowance.store(allowance_told_);
}

// A first thread that has ended has no memory to read, so any other will do.
[[gnu::noinline]] void ImageLedger::note_glibc() {
  awaits_first_allocation_ = false;
  if (code_.libc_start() == 0) return;
  ledger::GlibcNote note = read_glibc(proc::RemoteMemory(proc::open(pid_, "mem")), code_.libc_start());
  if (const auto threads = note.cache_count ? std::vector<pid_t>() : proc::threads_of(pid_); threads.size() > 1)
    note = read_glibc(proc::RemoteMemory(proc::open(threads.back(), "mem")), code_.libc_start());
  heap_.flush_queue();
  events_.note(note);
}

// Takes a change of Python's frames, or a heap call that they may be spliced into. False for any other record.
[[gnu::noinline]] bool ImageLedger::take_with_python(const Record& record, RingState& ring_state) {
  if (record.head.type == Type::python_stack) {
    if (python_) python_->follow(ring_state.python, record);
    return true;
  }
  if (record.head.type > Type::reallocate) return false;
  const uint32_t native = stacks_.follow_or_look_up(ring_state.path, record, false).node;
  const uint32_t node = python_->splice(native, ring_state.python, record);
  heap_.add(record, *ring_state.thread, {node, stacks_.stack_id(node)});
  mappings_.add_heap_call(record);
  return true;
}

[[gnu::noinline]] uint64_t ImageLedger::take_known_calls(Merge& merge, RingState& ring_state, uint64_t most) {
  const StackPath::Known* const known = ring_state.path.known.data();
  Thread& thread = *ring_state.thread;
  return merge.take_known_calls(most, [&](const Record& record) __attribute__((always_inline)) {
    heap_.add(record, thread, known[protocol::number_in(record.head.keep)]);
    mappings_.add_heap_call(record);
  });
}

const Record* ImageLedger::take_records(Merge& merge, uint64_t& count, const std::function<void()>& pause,
                                        bool only_own) {
  share_with_rings(merge);
  while (rings_.size() < merge.rings().size()) rings_.push_back(std::make_unique<RingState>());
  if (code_.notice_replaced_code()) {
    for (const auto& ring_state : rings_) stacks_.renew(ring_state->path);
  }
  const Record* record = nullptr;
  uint64_t left = records_between_releases;
  uint32_t last_ring = UINT32_MAX;
  while ((record = merge.next()) != nullptr) {
    RingState& ring_state = *rings_[record->ring];
    if (awaits_first_allocation_ && (record->head.type == Type::allocate || record->head.type == Type::reallocate))
        [[unlikely]]
      note_glibc();
    if (record->head.type <= last_native_only_) [[likely]] {
      heap_.add(*record, *ring_state.thread, stacks_.follow_or_look_up(ring_state.path, *record));
      mappings_.add_heap_call(*record);
      const bool is_in_run = std::exchange(last_ring, record->ring) == record->ring;
      if (is_in_run && (record->head.keep & protocol::known_stack) != 0 && !awaits_first_allocation_)
        left -= take_known_calls(merge, ring_state, left - 1);
    } else if (!take_with_python(*record, ring_state) &&
               ((only_own && !is_own(*record)) || !take_rare(*record, ring_state))) {
      break;
    }
    if (--left != 0) continue;
    count += left = records_between_releases;
    merge.release();
    heap_.flush_queue();
    if (pause) pause();
  }
  count += records_between_releases - left;
  heap_.flush_queue();
  if (record == nullptr) heap_.expire_displaced(rings_.size(), false);
  summary_.heap = heap_.totals();
  growth_.set(GrowthSchedule::Measure::heap, summary_.heap.leaked_bytes);
  growth_.set(GrowthSchedule::Measure::mapped, mapped_bytes_);
  share_with_rings(merge);
  return record;
}

bool ImageLedger::take_rare(const Record& record, RingState& ring_state) {
  heap_.flush_queue();
  if (record.head.type == Type::message) return take_message(record, ring_state);
  const uint32_t native = stacks_.follow(ring_state.path, record);
  const uint32_t node = python_ ? python_->splice(native, ring_state.python, record) : native;
  if (record.head.type == Type::page) {
    const ledger::Event& event =
        add_page_event(record, *ring_state.thread, ring_state.path, stacks_.stack_id(node), operations_, events_);
    mapped_bytes_ = mapped_after(event, mapped_bytes_);
    mappings_.add_page_operation(record, event, ring_state.path);
    scanner_.add_page_operation(record, event, ring_state.path);
  } else {
    const auto annotation = record.fixed<protocol::Annotation>();
    if (annotation.action == protocol::Action::allocated) mappings_.add_block(annotation.address, annotation.size, 0);
    custom_allocators_.add(record, *ring_state.thread, node);
  }
  return true;
}

bool ImageLedger::take_message(const Record& record, RingState& ring_state) {
  using namespace protocol;
  Thread& thread = *ring_state.thread;
  switch (record.fixed<Message>().topic) {
    case Topic::thread: begin_thread(ring_state, record.fixed<ThreadMessage>()); break;
    case Topic::thread_name: thread_names_.take(record.fixed<ThreadNameMessage>(), thread.id); break;
    case Topic::module: {
      const Received<ModuleMessage> module(record);
      ledger::ModuleNote note{module.texts.path, module.texts.build_id, module.start, module.end, module.bias};
      if (std::filesystem::path(note.path).filename() != module.texts.soname) note.soname = module.texts.soname;
      code_.load(std::move(note), module.is_agent != 0);
      detours_.add_module(module);
      // The executable's plan has come first, and may have given the cause.
      if (std::exchange(has_unhooked_malloc_, false))
        add_blind_spot(describe_blind_spot(BlindSpot::own_allocator, summary_.process.executable));
      break;
    }
    case Topic::unload:
      detours_.remove_module(record.fixed<UnloadMessage>().start);
      code_.unload(record.fixed<UnloadMessage>().start);
      break;
    case Topic::detour_request:
      detours_.answer(record);
      names_->submit(false);
      break;
    case Topic::detour_set: detours_.take(record.fixed<DetourSetMessage>()); break;
    case Topic::blind_spot:
      add_blind_spot(describe_blind_spot(record.fixed<BlindSpotMessage>().blind_spot, summary_.process.executable));
      break;
    case Topic::scope_enter: scopes_.enter(thread, Received<LabelMessage>(record).texts.label); break;
    case Topic::scope_exit: scopes_.exit(thread); break;
    case Topic::mark: mark(Received<LabelMessage>(record).texts.label, thread.id); break;
    case Topic::releasing: memory_.before_release(record.fixed<ReleasingMessage>().bytes, thread.id); break;
    case Topic::file:
      if (auto note = files_.take(record)) events_.add_note(std::move(*note));
      break;
    case Topic::allocator: {
      const Received<AllocatorMessage> allocator(record);
      custom_allocators_.declare(allocator.number, allocator.kind, allocator.texts.name);
      break;
    }
    case Topic::python: meet_python(record); break;
    case Topic::python_code:
      if (python_) python_->code_objects().add_part(record, ring_state.python.arriving);
      break;
    default: return false;
  }
  return true;
}

void ImageLedger::meet_python(const Record& record) {
  const auto message = record.fixed<protocol::PythonMessage>();
  if (message.support != protocol::PythonSupport::known)
    return add_blind_spot(unknown_python_spot(message, summary_.process.executable));
  if (!python_) python_ = std::make_unique<PythonStacks>(events_, code_, stacks_);
  python_->announce(record);
  scanner_.expect_python_objects();
  last_native_only_ = Type::padding;
}

// A ring passes to a new thread when its old one has ended. A nested ring serves a thread's signal handlers.
void ImageLedger::begin_thread(RingState& ring_state, const protocol::ThreadMessage& message) {
  const uint32_t id = message.id;
  const uint32_t old_id = ring_state.thread->id;
  end_thread(*ring_state.thread);
  ring_state.thread = message.nested != 0 ? threads_[id].lock() : nullptr;
  if (!ring_state.thread) {
    threads_[id] = ring_state.thread = std::make_shared<Thread>();
    ring_state.thread->id = ring_state.thread->newest.thread = id;
  }
  if (const auto old = threads_.find(old_id); old != threads_.end() && old->second.expired()) {
    threads_.erase(old);
    thread_names_.forget(old_id);
    events_.send();
    writer_->forget_thread(old_id);
  }
}

}  // namespace tinyprof::runner
