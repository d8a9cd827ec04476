// The frames that a page names, numbered in order of first use.
#pragma once

#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "analyzer/exports/html/page.h"
#include "analyzer/exports/numbering.h"
#include "analyzer/stack_model/frame_table.h"

namespace tinyprof::analyzer::html {

class FrameList {
 public:
  // Gives the key under which the frames of one function are drawn as one. It may rename the place.
  using FunctionKey = std::function<std::string(Place&)>;

  // The first two frames are the FrameTable's, and have its numbers.
  FrameList();

  [[nodiscard]] FrameTable& table() { return table_; }
  uint32_t number_of(uint32_t table_frame);
  // The same, and its source lines may be shown.
  uint32_t site(uint32_t table_frame);
  uint32_t number_of(const Place& place) { return number_of(table_.number_of(place)); }
  uint32_t site(const Place& place) { return site(table_.number_of(place)); }

  [[nodiscard]] const std::set<uint32_t>& sites() const { return sites_; }
  [[nodiscard]] const Place& place(uint32_t number) const { return table_.place(table_frames_[number]); }
  [[nodiscard]] bool is_library(uint32_t number) const { return table_.code(table_frames_[number]).is_library; }

  // The packed Symbols. Long names are cut shorter if there are very many.
  [[nodiscard]] std::string pack(const FunctionKey& key_of = {}) const;

 private:
  [[nodiscard]] Symbols symbols(const FunctionKey& key_of, size_t name_bytes) const;

  FrameTable table_;
  Numbering<uint32_t> numbers_;
  std::vector<uint32_t> table_frames_;
  std::set<uint32_t> sites_;
};

}  // namespace tinyprof::analyzer::html
