// Numbers distinct keys from 1, in order of first use, as the export formats' tables want them.
#pragma once

#include <absl/container/flat_hash_map.h>

#include <cstdint>
#include <string>
#include <vector>

namespace tinyprof::analyzer {

template <class Key>
class Numbering {
 public:
  // Calls define(number) if the key is new.
  template <class Lookup, class Define>
  uint32_t of(const Lookup& key, Define define) {
    const auto [entry, added] = numbers_.try_emplace(key, numbers_.size() + 1);
    const uint32_t number = entry->second;
    if (added) define(number);
    return number;
  }
  [[nodiscard]] bool contains(const Key& key) const { return numbers_.contains(key); }

 private:
  absl::flat_hash_map<Key, uint32_t> numbers_;
};

// A table of distinct texts, numbered from 0.
class Strings {
 public:
  uint32_t index(const std::string& text) {
    return numbers_.of(text, [&](uint32_t) { texts_.push_back(text); }) - 1;
  }
  [[nodiscard]] bool contains(const std::string& text) const { return numbers_.contains(text); }
  [[nodiscard]] const std::vector<std::string>& texts() const { return texts_; }

 private:
  Numbering<std::string> numbers_;
  std::vector<std::string> texts_;
};

}  // namespace tinyprof::analyzer
