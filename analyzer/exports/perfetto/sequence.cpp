#include "analyzer/exports/perfetto/sequence.h"

#include <utility>

#include "shared/base/text.h"

namespace tinyprof::analyzer::perfetto {

void add_text(protozero::pbf_writer& message, Tag field, std::string_view text) {
  message.add_string(field, valid_utf8(text));
}

void Sequence::packet(const std::function<void(Message<Packet>&)>& fill) {
  constexpr uint32_t state_cleared = 1;
  constexpr uint32_t needs_state = 2;
  const bool first = !std::exchange(started_, true);

  std::string content;
  Message<Packet> packet(content);
  packet.add_uint32(Packet::sequence_id, id_);
  packet.add_uint32(Packet::sequence_flags, first ? state_cleared : needs_state);
  if (first) packet.add_bool(Packet::first_packet_on_sequence, true);
  fill(packet);
  if (!interned_bytes_.empty()) packet.add_message(Packet::interned_data, interned_bytes_);
  interned_bytes_.clear();

  std::string framed;
  Message<Trace>(framed).add_message(Trace::packet, content);
  out_.write(framed);
}

uint32_t Sequence::intern(Interned table, const std::string& text) {
  const std::string bytes = table == Interned::build_ids ? text : valid_utf8(text);
  return tables_[table].of(bytes, [&](uint32_t iid) {
    Message<InternedText> entry(interned_, table);
    entry.add_uint64(InternedText::iid, iid);
    entry.add_bytes(InternedText::text, bytes);
  });
}

}  // namespace tinyprof::analyzer::perfetto
