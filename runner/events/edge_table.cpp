#include "runner/events/edge_table.h"

namespace tinyprof::runner {

uint32_t* EdgeTable::near_value(OfNode& edges, uint64_t key) {
  if (key == no_key) return nullptr;
  if (edges.value_ == 0 || edges.key_ == key) {
    edges.key_ = key;
    return &edges.value_;
  }
  if (edges.key_ != no_key) {
    lines_.push_back({{edges.key_}, {edges.value_}, 1});
    edges.key_ = no_key;
    edges.value_ = static_cast<uint32_t>(lines_.size() - 1);
  }
  Line& line = lines_[edges.value_];
  // Without a branch for each key, which would be mispredicted. The first match counts, as unused keys are 0.
  size_t index = line.keys.size();
#pragma GCC unroll 5
  for (size_t each = line.keys.size(); each-- > 0;) index = line.keys[each] == key ? each : index;
  if (index < line.count) return &line.values[index];
  if (line.count == line.keys.size()) return nullptr;
  line.keys[line.count] = key;
  return &line.values[line.count++];
}

EdgeTable::Hashed& EdgeTable::place_for(uint32_t node, uint64_t key) {
  size_t place = place_of(key ^ uint64_t{node} << 32 ^ node, hashed_.size());
  while (hashed_[place].value != 0 && (hashed_[place].key != key || hashed_[place].node != node)) {
    if (++place == hashed_.size()) place = 0;
  }
  return hashed_[place];
}

uint32_t& EdgeTable::hashed_value(uint32_t node, uint64_t key) {
  if (hashed_count_ > hashed_.size() / 2) {
    PageArray<Hashed> old(2 * hashed_.size());
    old.swap(hashed_);
    old.consume([this](const Hashed& moved) {
      if (moved.value != 0) place_for(moved.node, moved.key) = moved;
    });
  }
  Hashed& place = place_for(node, key);
  if (place.value == 0) {
    place = {key, node, 0};
    ++hashed_count_;
  }
  return place.value;
}

}  // namespace tinyprof::runner
