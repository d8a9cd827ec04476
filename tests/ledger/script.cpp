#include "tests/ledger/script.h"

#include <array>
#include <numeric>
#include <utility>

#include "shared/ledger/model/names.h"

namespace tinyprof::test {
namespace {

using namespace ledger;

class Program {
 public:
  Program(Sink& sink, const std::function<void()>& flush) : sink_(sink), flush_(flush) {}

  void step(uint64_t seed) {
    random_ = seed;
    const uint64_t choice = below(100);
    if (choice < 2) return add_metadata();
    if (choice < 8) return add_stack();
    if (choice == 8 && below(4) == 0) {
      send();
      return flush_();
    }
    Event event = choice < 50 || live_.empty() ? allocation() : choice < 90 ? end_of_block() : resize();
    event.seq = seq_ += event.wraps ? 2 : 1;
    event.operation_id = operations_ + 1;
    operations_ += event.wraps ? 2 : 1;
    event.time_ns = time_ns_ += below(20) == 0 ? below(1000000) : 0;
    event.stack_id = below(stacks_ + 2);
    event.thread = 4000 + below(2);
    Detail detail;
    while (below(8) == 0) disturb(event, detail);
    if (event.old_address == 0) event.old_address = event.address;  // JSONL cannot tell the two apart.
    batch_.push_back(event);
    if (event.detail != nullptr || below(150) == 0) send();
  }

  void send() {
    sink_.events(batch_);
    batch_.clear();
  }

 private:
  // SplitMix64: the same on every standard library.
  uint64_t next() {
    uint64_t z = random_ += 0x9E3779B97F4A7C15;
    z = (z ^ z >> 30) * 0xBF58476D1CE4E5B9;
    z = (z ^ z >> 27) * 0x94D049BB133111EB;
    return z ^ z >> 31;
  }
  uint64_t below(uint64_t limit) { return next() % limit; }

  // Of any width, and often at the edge of one.
  uint64_t wild() {
    const uint64_t bits = below(2) == 0 ? next() : UINT64_MAX;
    return bits >> (below(4) == 0 ? 0 : below(64));
  }

  template <class... Values>
  void scramble(Values&... values) {
    (scramble_one(values), ...);
  }

  template <class Value>
  void scramble_one(Value& value) {
    if constexpr (std::is_same_v<Value, std::string>) {
      constexpr std::array texts{"",  "root/load", "a\"b\\c\n\t\x01", "é\xE2\x80\xA8😀", R"("meta":"memtrace.stack")",
                                 "}{"};
      value = texts[below(texts.size())];
    } else if constexpr (std::is_enum_v<Value>) {
      value = static_cast<Value>(below(std::is_same_v<Value, Call> ? 22 : names<Value>.size()));
    } else if constexpr (std::is_same_v<Value, bool>) {
      value = below(2) == 0;
    } else {
      value = static_cast<Value>(below(4) == 0 ? 0 : wild());
    }
  }

  void disturb(Event& e, Detail& d) {
    uint64_t countdown = below(25);
    const auto one_of = [&](auto&... values) { ((countdown-- == 0 ? scramble(values) : void()), ...); };
    one_of(e.seq, e.operation_id, e.parent_operation_id, e.allocation_id, e.address, e.old_address, e.len, e.old_len,
           e.time_ns, e.stack_id, e.scope_id, e.allocator_id, e.alignment, e.thread, e.kind, e.kind, e.kind, e.layer,
           e.producer, e.call, e.succeeded, e.tracked);
    if (countdown == 0) e.parent_operation_id = e.operation_id - below(3);
    if (countdown == 1) {
      scramble(d.return_address, d.recording_failures, d.producer_id, d.generation, d.owner_cookie,
               d.lifecycle_disposition, d.lifecycle_reason, d.retains_freed_memory, d.lifecycle_instrumented,
               d.observation_prefix_complete, d.protection, d.page_flags, d.label, d.scope);
    }
    if (countdown == 2) {
      e.kind = Kind::snapshot;
      d.note = {"mark", R"({"name":"a \"b\"","more":[1.5,{},null,true]})"};
    }
    if (e.kind != Kind::snapshot) d.note = {};
    if (countdown == 1 || countdown == 2) e.detail = &d;
  }

  uint64_t place_for(uint64_t len) {
    std::vector<uint64_t>& bin = freed_[len / 16 % freed_.size()];
    if (bin.empty() || below(10) == 0) return std::exchange(top_, top_ + std::max<uint64_t>(32, (len + 23) / 16 * 16));
    const uint64_t address = bin.back();
    bin.pop_back();
    return address;
  }

  Event allocation() {
    Event event{.len = 8 + 16 * below(4), .kind = Kind::alloc, .call = Call::malloc, .wraps = below(3) == 0};
    if (event.wraps) {
      event.allocator_id = new_allocator;
      event.layer = Layer::logical_allocator;
      event.producer = Producer::process;
      event.call = Call::operator_new;
    }
    event.address = event.old_address = place_for(event.len);
    event.allocation_id = blocks_ += event.wraps ? 2 : 1;
    return live_.emplace_back(event);
  }

  Event end_of_block() {
    const uint64_t way = below(3);
    const auto block = live_.begin() + static_cast<ptrdiff_t>(way == 0   ? 0
                                                              : way == 1 ? live_.size() - 1
                                                                         : below(live_.size()));
    Event event = *block;
    live_.erase(block);
    freed_[event.len / 16 % freed_.size()].push_back(event.address);
    event.kind = Kind::free;
    event.call = event.wraps ? Call::operator_delete : Call::free;
    event.old_len = event.len;
    return event;
  }

  Event resize() {
    Event& block = live_[below(live_.size())];
    Event event{.allocation_id = block.allocation_id,
                .old_address = block.address,
                .old_len = block.len,
                .kind = Kind::remap,
                .call = Call::realloc};
    event.len = block.len = 1 + below(3000);
    event.address = block.address = block.old_address = below(2) == 0 ? block.address : place_for(block.len);
    return event;
  }

  void add_stack() {
    Stack stack{.id = ++stacks_};
    if (below(10) == 0) stack.id = static_cast<uint32_t>(wild()) | 1;
    scramble(stack.site_repeated, stack.truncated, stack.unwind_failed, stack.missing_return_address,
             stack.no_unwind_info);
    stack.leaf = below(tree_.size());
    for (uint64_t added = below(4); added != 0 || stack.leaf == 0; added -= added != 0 ? 1 : 0) {
      tree_.push_back({below(4) == 0 ? wild() | 1 : 0x401000 + below(20), stack.leaf});
      stack.leaf = tree_.size() - 1;
    }
    send();
    sink_.stack(stack, tree_);
  }

  void add_metadata() {
    send();
    if (below(2) == 0) {
      Digest digest{};
      for (uint8_t& byte : digest) byte = next();
      return sink_.executable(digest);
    }
    Coverage coverage;
    scramble(coverage.universe, coverage.observer_control_operations);
    for (const auto& category : coverage_categories) scramble(coverage.*category.member);
    sink_.coverage(coverage);
  }

  Sink& sink_;
  const std::function<void()>& flush_;
  uint64_t random_ = 0;
  uint64_t seq_ = 0;
  uint64_t operations_ = 0;
  uint64_t blocks_ = 0;
  uint64_t time_ns_ = 0;
  uint64_t top_ = 0x555555559000;
  uint32_t stacks_ = 0;
  FrameTree tree_{FrameNode{}};
  std::vector<Event> live_;
  std::array<std::vector<uint64_t>, 8> freed_;
  std::vector<Event> batch_;
};

}  // namespace

Play script(std::vector<uint64_t> steps) {
  return [steps = std::move(steps)](Sink& sink, const std::function<void()>& flush) {
    Program program(sink, flush);
    for (const uint64_t step : steps) program.step(step);
    program.send();
  };
}

std::vector<uint64_t> numbered_steps(size_t count) {
  std::vector<uint64_t> steps(count);
  std::iota(steps.begin(), steps.end(), 1);
  return steps;
}

}  // namespace tinyprof::test
