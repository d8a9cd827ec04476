// What the writer and the reader both predict about the next event, from those before it. Only what the model gets
// wrong is stored, so any change here is a new version of the format.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include "shared/arch/arch.h"
#include "shared/ledger/model/event.h"

namespace tinyprof::ledger::packed {

// The numbers in the column `records`. Those from `first_form` on are events.
enum Code : uint8_t { new_form, forget_forms, stack_record, executable_record, coverage_record, first_form };
inline constexpr size_t max_forms = 2048;

enum class EventRole : uint8_t { acquires, releases, resizes, other };

constexpr EventRole role_of(Kind kind) {
  if (kind == Kind::alloc) return EventRole::acquires;
  if (kind == Kind::free || kind == Kind::release) return EventRole::releases;
  return kind == Kind::resize || kind == Kind::remap ? EventRole::resizes : EventRole::other;
}

// How an event's fields are stored.
//
//   bit 7      6          5          4 3       2 1 0
//   irregular  new stack  forgotten  block id  address
enum ModeBits : uint8_t {
  address_in_place = 0,  // A resize that did not move.
  address_cached = 1,    // ThreadModel::Bin has it.
  address_follows = 2,   // Right after the last block that no bin had.
  address_in_steps = 3,  // A difference from there, in steps of 16.
  address_in_bytes = 4,
  address_bits = 7,

  id_by_age = 0 << 3,       // Back from the newest block.
  id_by_neighbor = 1 << 3,  // Relative to the last old block that was referred to.
  id_none = 2 << 3,
  id_bits = 3 << 3,

  block_forgotten = 1 << 5,
  stack_is_new = 1 << 6,  // One above the highest so far.
  irregular = 1 << 7,     // Residuals follow, in the column `rest`.
};

// The part of an event that takes few distinct values. It is stored once, and then named by its number.
struct Form {
  uint32_t scope_id;
  uint32_t allocator_id;
  uint32_t alignment;
  uint32_t thread;
  Kind kind;
  Layer layer;
  Producer producer;
  Call call;
  bool succeeded;
  bool tracked;
  bool wraps;
  uint8_t modes;
};

// A form is copied to and from an event as three words.
inline constexpr size_t form_offset = offsetof(Event, scope_id);
#define TINYPROF_IN_FORM(member) static_assert(offsetof(Event, member) == form_offset + offsetof(Form, member))
TINYPROF_IN_FORM(allocator_id);
TINYPROF_IN_FORM(alignment);
TINYPROF_IN_FORM(thread);
TINYPROF_IN_FORM(kind);
TINYPROF_IN_FORM(layer);
TINYPROF_IN_FORM(producer);
TINYPROF_IN_FORM(call);
TINYPROF_IN_FORM(succeeded);
TINYPROF_IN_FORM(tracked);
TINYPROF_IN_FORM(wraps);
#undef TINYPROF_IN_FORM
static_assert(sizeof(Form) == 24 && form_offset + sizeof(Form) <= sizeof(Event));

// Each field less its prediction. All are zero for most events.
struct Residuals {
  uint64_t seq = 0;
  uint64_t operation_id = 0;
  uint64_t parent = 0;  // See parent_residual.
  uint64_t time_ns = 0;
  uint64_t allocation_id = 0;
  uint64_t old_address = 0;
  uint64_t old_len = 0;
  uint64_t has_detail = 0;

  [[nodiscard]] bool any() const {
    return (seq | operation_id | parent | time_ns | allocation_id | old_address | old_len | has_detail) != 0;
  }
  // In file order.
  auto all() {
    return std::array{&time_ns, &has_detail, &operation_id, &parent, &old_len, &allocation_id, &old_address, &seq};
  }
};

// Its own inverse. A root gives 0, and a child its distance from its parent.
constexpr uint64_t parent_residual(uint64_t parent, uint64_t operation_id) {
  return parent == 0 || parent == operation_id ? parent : operation_id - parent;
}

struct BlockExtent {
  uint64_t address = 0;
  uint64_t len = 0;
};

// The newest blocks, by their ids. An older one reads as whichever took its place. To spare the processor's cache a
// block has one word, so one that lies above 2^48 or has 64 KiB or more is not remembered rightly either.
class RecentBlocks {
 public:
  [[gnu::always_inline, nodiscard]] BlockExtent get(uint64_t id) const {
    const uint64_t word = id % capacity < size_ ? words_[id % capacity] : 0;
    return {word >> 16, word & 0xFFFF};
  }

  [[gnu::always_inline]] void set(uint64_t id, BlockExtent block) {
    if (id % capacity >= size_) [[unlikely]] {
      make_room(id);
    }
    words_[id % capacity] = block.address << 16 | (block.len & 0xFFFF);
  }

  void prefetch_block(uint64_t id) const { arch::prefetch(words_.data() + (id & (size_ - 1))); }

 private:
  [[gnu::noinline]] void make_room(uint64_t id) {
    size_ = std::max<size_t>(64, std::bit_ceil(id % capacity + 1));
    words_.resize(size_);
  }

  static constexpr size_t capacity = size_t{1} << 17;
  size_t size_ = 1;  // A power of two.
  std::vector<uint64_t> words_ = std::vector<uint64_t>(1);
};

// Where a thread's next block is likely to lie. It follows glibc's malloc, and most allocators are much alike.
class ThreadModel {
 public:
  // The freed blocks of one size. Like glibc's thread cache it holds seven, and gives the newest first.
  class Bin {
   public:
    [[gnu::always_inline]] void add(uint64_t address) {
      const uint64_t count = words_[0];
      if (count + 1 == words_.size()) return;
      words_[0] = count + 1;
      words_[count + 1] = address;
    }

    // 0 if it is empty.
    [[gnu::always_inline]] uint64_t take() {
      const uint64_t count = words_[0];
      const uint64_t address = words_[count];
      words_[0] = count - (count != 0 ? 1 : 0);
      return address;
    }

   private:
    std::array<uint64_t, 8> words_{};  // The count, then the addresses.
  };

  static constexpr uint64_t chunk_bytes(uint64_t len) { return std::max<uint64_t>(32, (len + 23) & ~uint64_t{15}); }

  // All that are too large for glibc's cache share the last.
  [[gnu::always_inline]] Bin& bin(uint64_t len) {
    return bins_[std::min<uint64_t>(chunk_bytes(len) / 16, bins_.size() - 1)];
  }

  uint64_t frontier = 0;  // The end of the last block that no bin predicted.
  uint64_t stack_id = 0;
  uint64_t neighbor_id = 0;

 private:
  std::array<Bin, 67> bins_{};
};

struct Model {
  uint64_t seq = 0;  // These are the last, or the highest, so far.
  uint64_t operation_id = 0;
  uint64_t allocation_id = 0;
  uint64_t time_ns = 0;
  uint64_t stack_id = 0;
  uint64_t forgotten_address = 0;
  uint64_t other_address = 0;
  RecentBlocks blocks;

  // Threads with nearby ids never share one.
  [[gnu::always_inline]] ThreadModel& thread(uint32_t id) {
    std::unique_ptr<ThreadModel>& thread = threads_[id % threads_.size()];
    if (!thread) [[unlikely]] {
      thread = std::make_unique<ThreadModel>();
    }
    return *thread;
  }

 private:
  std::array<std::unique_ptr<ThreadModel>, 64> threads_;
};

// A block this young is a temporary. Its free does not update `neighbor_id`, which follows a loop that frees old blocks
// in order.
inline constexpr uint64_t young_age = 64;

constexpr bool has_operation(Kind kind) { return is_memory_operation(kind) || kind == Kind::lifecycle; }

}  // namespace tinyprof::ledger::packed
