// One sequence of packets, with the strings that it has interned. Each packet is written out as it is made.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "analyzer/exports/numbering.h"
#include "analyzer/exports/perfetto/fields.h"
#include "analyzer/render/compressed_output.h"

namespace tinyprof::analyzer::perfetto {

// Protobuf's strings must be UTF-8.
void add_text(protozero::pbf_writer& message, Tag field, std::string_view text);
template <class Fields>
void add_text(Message<Fields>& message, Fields field, std::string_view text) {
  add_text(static_cast<protozero::pbf_writer&>(message), static_cast<Tag>(field), text);
}

class Sequence {
 public:
  Sequence(CompressedOutput& out, uint32_t id) : out_(out), id_(id) {}

  // What `fill` interns travels in the same packet.
  void packet(const std::function<void(Message<Packet>&)>& fill);

  uint32_t intern(Interned table, const std::string& text);
  // For tables whose entries are more than a text. They go out with the next packet.
  Message<Interned>& interned() { return interned_; }

 private:
  CompressedOutput& out_;
  uint32_t id_;
  bool started_ = false;
  std::map<Interned, Numbering<std::string>> tables_;
  std::string interned_bytes_;
  Message<Interned> interned_{interned_bytes_};
};

}  // namespace tinyprof::analyzer::perfetto
