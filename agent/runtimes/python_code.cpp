#include "agent/runtimes/python_code.h"

#include <algorithm>
#include <span>

#include "agent/base/image.h"
#include "agent/runtimes/python.h"
#include "agent/transport/thread_writer.h"

namespace tinyprof::agent {

constinit std::atomic<uint64_t> code_epoch{1};

namespace {

using protocol::CodePart;
using Destructor = void (*)(uint64_t object);

// A cache of those that were sent. An entry is an address and, above it, the generation of the image that it was sent
// in. One that is pushed out is sent again.
constexpr unsigned bucket_bits = 12;
using Bucket = std::atomic<uint64_t>[8];
alignas(arch::page_size) Bucket sent_code[1 << bucket_bits];
Destructor real_destructor = nullptr;

Bucket& bucket_of(uint64_t code) { return sent_code[code * 0x9e3779b97f4a7c15 >> (64 - bucket_bits)]; }
uint64_t entry_for(uint64_t code) { return code + image.generation * arch::address_limit; }

// The epoch changes even if the object has been pushed out, as a ring's last stack may still have it.
void destroy_code(uint64_t code) {
  for (std::atomic<uint64_t>& entry : bucket_of(code)) {
    if (entry.load(std::memory_order_relaxed) % arch::address_limit == code) entry.store(0);
  }
  ++code_epoch;
  real_destructor(code);
}

struct Characters {
  const std::byte* data;
  uint64_t count;
  uint8_t width;
};

Characters characters_of(uint64_t str) {
  constexpr uint8_t is_compact = 0x20;
  constexpr uint8_t is_ascii = 0x40;
  const uint8_t state = field<uint8_t>(str, python_offset::str_state);
  const PythonLayout& layout = python.layout;
  // That of a subclass of str has its characters elsewhere.
  const uint64_t data = (state & is_compact) == 0
                            ? field(str, layout.compact_bytes)
                            : str + ((state & is_ascii) != 0 ? layout.ascii_bytes : layout.compact_bytes);
  constexpr uint64_t longest_name = 4096;
  return {reinterpret_cast<const std::byte*>(data),
          data == 0 ? 0 : std::min(field(str, python_offset::length), longest_name),
          static_cast<uint8_t>(state >> 2 & 7)};
}

void send_part(uint64_t code, CodePart part, Characters text, ThreadWriter& writer) {
  std::span rest(text.data, text.count * text.width);
  do {
    const auto piece = rest.first(std::min<size_t>(rest.size(), protocol::max_text_bytes));
    rest = rest.subspan(piece.size());
    writer.send_with_payload(protocol::PythonCodeMessage{.code = code,
                                                         .first_line = field<int32_t>(code, python.layout.first_line),
                                                         .part = part,
                                                         .character_bytes = text.width,
                                                         .is_first = part == CodePart::function,
                                                         .is_last = part == CodePart::line_table && rest.empty()},
                             piece);
  } while (!rest.empty());
}

[[gnu::noinline]] void send_code(uint64_t code, ThreadWriter& writer) {
  const PythonLayout& layout = python.layout;
  send_part(code, CodePart::function, characters_of(field(code, layout.function)), writer);
  send_part(code, CodePart::file, characters_of(field(code, layout.file)), writer);
  const uint64_t table = field(code, layout.line_table);
  send_part(code, CodePart::line_table,
            {&field<std::byte>(table, python_offset::bytes_data), field(table, python_offset::length), 1}, writer);

  Bucket& bucket = bucket_of(code);
  auto* place =
      std::ranges::find_if(bucket, [](uint64_t entry) { return entry != entry_for(entry % arch::address_limit); });
  if (place == std::end(bucket)) place = &bucket[stamps.next() % std::size(bucket)];
  // Pairs with the load in ensure_code_sent: a thread that finds the entry stamps its record after these messages.
  place->store(entry_for(code), std::memory_order_release);
}

Destructor& destructor() { return field<Destructor>(python.symbols.code_type, python_offset::dealloc); }

}  // namespace

void ensure_code_sent(uint64_t code, ThreadWriter& writer) {
  const uint64_t wanted = entry_for(code);
  for (const std::atomic<uint64_t>& entry : bucket_of(code)) {
    if (entry.load(std::memory_order_acquire) == wanted) return;
  }
  send_code(code, writer);
}

// A destructor from outside Python's module is this one, or another tool's that calls it or the real one.
void watch_code_objects() {
  if (real_destructor != nullptr && !python.module.contains(reinterpret_cast<uint64_t>(destructor()))) return;
  real_destructor = destructor();
  destructor() = destroy_code;
}

void unwatch_code_objects() {
  if (destructor() == destroy_code) destructor() = real_destructor;
}

}  // namespace tinyprof::agent
