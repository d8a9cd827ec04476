#include "analyzer/exports/perfetto/activity.h"

#include <algorithm>

#include "analyzer/attribution/place.h"
#include "analyzer/exports/perfetto/heap_history.h"

namespace tinyprof::analyzer::perfetto {

using ledger::from_note;

void Activity::other(const ledger::Event& event, bool in_window) {
  last_time_ns_ = std::max(last_time_ns_, time_of(*ledger_, event));
  if (event.kind == ledger::Kind::scope_enter && in_window) enter_scope(event);
  if (event.kind == ledger::Kind::scope_exit) exit_scope(event);
  if (event.detail == nullptr) return;
  const ledger::Note& note = event.detail->note;
  if (note.topic == ledger::FileOptionsNote::topic) options_ = from_note<ledger::FileOptionsNote>(note);
  if (note.topic == ledger::ThreadNote::topic) name_thread(from_note<ledger::ThreadNote>(note));
  if (in_window) write_note(note);
}

void Activity::name_thread(const ledger::ThreadNote& note) {
  if (note.how == ledger::Naming::idle) return;
  TrackId& track = threads_[note.thread];
  const uint32_t id = note.thread + static_cast<uint32_t>(id_offset_);
  if (track == 0 || note.how != ledger::Naming::renamed) track = tracks_.begin_thread(pid(), id);
  tracks_.name_thread(track, pid(), id, thread_name_label(note.name));
}

void Activity::enter_scope(const ledger::Event& event) {
  OpenScopes& open = scopes_[event.thread];
  if (open.ids.empty()) {
    const std::string title = fmt::format("Scopes · thread {}", event.thread);
    const auto thread = threads_.find(event.thread);
    open.track =
        thread == threads_.end() ? tracks_.in_process(pid(), title) : tracks_.in_thread(thread->second, pid(), title);
  }
  open.ids.push_back(event.scope_id);
  const auto known = ledger_->scopes.find(event.scope_id);
  const std::string path = known != ledger_->scopes.end() ? known->second : "";
  const std::string name = event.detail != nullptr && !event.detail->label.empty() ? event.detail->label : path;
  tracks_.begin(open.track, {.time_ns = last_time_ns_, .category = "scope", .name = name, .detail = path});
}

void Activity::exit_scope(const ledger::Event& event) {
  OpenScopes& open = scopes_[event.thread];
  if (open.ids.empty() || open.ids.back() != event.scope_id) return;  // It began before the window.
  open.ids.pop_back();
  tracks_.end(open.track, last_time_ns_);
}

void Activity::write_note(const ledger::Note& note) {
  if (note.topic == ledger::MarkNote::topic) {
    tracks_.instant(tracks_.in_process(pid(), "Marks"),
                    {last_time_ns_, "mark", from_note<ledger::MarkNote>(note).name});
  } else if (note.topic == ledger::OpenNote::topic) {
    const auto open = from_note<ledger::OpenNote>(note);
    const int32_t owner = open.child_pid != 0 ? shifted(open.child_pid, id_offset_) : pid();
    const auto arguments = [&](Message<Argument>& message) {
      add_text(message, Argument::path, open.path);
      message.add_int32(Argument::owner_pid, owner);
      message.add_uint64(Argument::flags, open.flags);
      message.add_int32(Argument::fd, open.fd);
    };
    tracks_.instant(tracks_.files(owner), {open.time_ns, "file", "open", arguments});
  } else if (note.topic == ledger::RenameNote::topic) {
    const auto rename = from_note<ledger::RenameNote>(note);
    const int32_t owner = rename.child_pid != 0 ? shifted(rename.child_pid, id_offset_) : pid();
    const auto arguments = [&](Message<Argument>& message) {
      add_text(message, Argument::from, rename.from);
      add_text(message, Argument::to, rename.to);
      message.add_int32(Argument::owner_pid, owner);
    };
    tracks_.instant(tracks_.files(owner), {rename.time_ns, "rename", "rename", arguments});
  } else if (note.topic == ledger::CompilerPhasesNote::topic) {
    auto some = from_note<ledger::CompilerPhasesNote>(note);
    for (Phase& phase : some.phases) phases_[{some.backend, phase.thread}].push_back(std::move(phase));
  } else if (note.topic == ledger::CompilerUntracedNote::topic) {
    untraced_ = from_note<ledger::CompilerUntracedNote>(note).cause;
  }
}

// An end closes the latest open slice of its track, so slices must be written in nested order. Compilers round to
// microseconds, which can push a phase just past its parent's end; it is cut there.
void Activity::write_phases(const std::string& backend, uint32_t thread, std::vector<Phase>& phases) {
  std::reverse(phases.begin(), phases.end());  // Of two with the same times, the parent was listed last.
  std::stable_sort(phases.begin(), phases.end(), [](const Phase& a, const Phase& b) {
    return std::tie(a.start_ns, b.duration_ns) < std::tie(b.start_ns, a.duration_ns);
  });
  const TrackId track = tracks_.compiler(pid(), backend, thread);
  std::vector<uint64_t> ends;
  const auto close_until = [&](uint64_t time_ns) {
    for (; !ends.empty() && ends.back() <= time_ns; ends.pop_back()) tracks_.end(track, ends.back());
  };
  for (const Phase& phase : phases) {
    close_until(phase.start_ns);
    const auto arguments = [&](Message<Argument>& message) {
      message.add_int32(Argument::owner_pid, pid());
      add_text(message, Argument::backend, backend);
      add_text(message, Argument::compiler_category, phase.category);
    };
    tracks_.begin(track, {phase.start_ns, "compiler", phase.name, arguments, phase.detail});
    ends.push_back(std::min(phase.start_ns + phase.duration_ns, ends.empty() ? UINT64_MAX : ends.back()));
  }
  close_until(UINT64_MAX);
}

void Activity::end(const ReplayResult& ledger) {
  last_time_ns_ = std::max(last_time_ns_, ledger.process ? ledger.end_ns : ledger.events);
  for (auto& [thread, open] : scopes_) {
    for (; !open.ids.empty(); open.ids.pop_back()) tracks_.end(open.track, last_time_ns_);
  }
  for (auto& [key, phases] : phases_) write_phases(key.first, key.second, phases);
}

}  // namespace tinyprof::analyzer::perfetto
