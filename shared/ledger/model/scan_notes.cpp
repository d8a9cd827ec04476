#include "shared/ledger/model/scan_notes.h"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "shared/base/error.h"

namespace tinyprof::ledger {
namespace {

void require_index(bool is_sound, std::string_view topic) {
  if (!is_sound) throw Error("InvalidNote", fmt::format("a {} note refers to an entry that it does not have", topic));
}

void check_indexes(const LostBlocks& lost) {
  for (size_t index = 0; index < lost.ancestries.size(); ++index) {
    for (const uint32_t parent : lost.ancestries[index].parents) require_index(parent < index, LostBlocks::topic);
  }
  for (size_t index = 0; index < lost.groups.size(); ++index) {
    const LostBlocks::Group& group = lost.groups[index];
    require_index(
        group.head <= index && lost.groups[group.head].head == group.head && group.ancestry < lost.ancestries.size(),
        LostBlocks::topic);
  }
  for (const auto& members : lost.members) require_index(members.group < lost.groups.size(), LostBlocks::topic);
}

void check_indexes(const ScanNames& names) {
  for (size_t index = 0; index < names.retainers.size(); ++index) {
    const ScanNames::Retainer& node = names.retainers[index];
    require_index(node.root < names.roots.size() &&
                      (!node.parent || (*node.parent < index && names.retainers[*node.parent].root == node.root)),
                  ScanNames::topic);
  }
}

}  // namespace

std::string fitting_name(std::string_view name) {
  constexpr size_t longest = 4096;
  return name.size() <= longest ? std::string(name) : std::string(name.substr(0, longest)) + "...";
}

std::vector<Note> notes_of(const ScanNote& scan, const LostBlocks& lost) {
  std::vector<Note> notes = to_notes(lost);
  notes.push_back(to_note(scan));
  return notes;
}

std::vector<Note> notes_of(uint32_t scan_number, const ScanNames& names) {
  std::vector<Note> notes = to_notes(names);
  notes.push_back(to_note(ScanNamedNote{scan_number}));
  return notes;
}

ScanReader::Completed ScanReader::add(const Note& note) {
  if (note.topic == LostBlocks::topic) add_from_note(note, lost_so_far_);
  if (note.topic == ScanNames::topic) add_from_note(note, names_so_far_);
  if (note.topic == ScanNote::topic) {
    scan_ = from_note<ScanNote>(note);
    check_indexes(lost_ = std::exchange(lost_so_far_, {}));
    return Completed::scan;
  }
  if (note.topic != ScanNamedNote::topic) return Completed::nothing;
  named_scan_ = from_note<ScanNamedNote>(note).number;
  check_indexes(names_ = std::exchange(names_so_far_, {}));
  return Completed::names;
}

}  // namespace tinyprof::ledger
