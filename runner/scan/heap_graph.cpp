#include "runner/scan/heap_graph.h"

#include <absl/container/flat_hash_map.h>

#include <array>
#include <bit>
#include <cstring>

namespace tinyprof::runner {
namespace {

constexpr uint64_t word_bytes = sizeof(uint64_t);

// Looks words up in batches, and calls found(source, BlockNumber) in their order.
template <class Found>
class BatchedLookups {
 public:
  BatchedLookups(const SortedBlocks& blocks, Found found) : blocks_(blocks), found_(found) {}

  // Each word has the source of the one before, plus `step`. Those that point into `ignored` are left out.
  [[gnu::always_inline]] void add(std::span<const uint64_t> words, uint64_t source, uint64_t step, Span ignored) {
    size_t count = count_;
    for (const uint64_t word : words) {
      const uint64_t address = word % arch::address_limit;  // The bits above may be a tag.
      batch_[count].lookup.address = address;
      batch_[count].source = std::exchange(source, source + step);
      count += static_cast<size_t>(blocks_.may_be_in_block(address)) &
               static_cast<size_t>(address - ignored.start >= ignored.size());
      if (count == batch_.size()) [[unlikely]] {
        count_ = std::exchange(count, 0);
        flush();
      }
    }
    count_ = count;
  }

  void flush() {
    const std::span batch(batch_.data(), std::exchange(count_, 0));
    for (Pending& pending : batch) pending.lookup = blocks_.begin_lookup(pending.lookup.address);
    for (const Pending& pending : batch) blocks_.prefetch(pending.lookup);
    for (const Pending& pending : batch) {
      blocks_.each_target(pending.lookup, [&](BlockNumber target) { found_(pending.source, target); });
    }
  }

 private:
  struct Pending {
    SortedBlocks::Lookup lookup;
    uint64_t source;
  };

  const SortedBlocks& blocks_;
  Found found_;
  std::array<Pending, 128> batch_;
  size_t count_ = 0;
};

class GraphReader {
 public:
  GraphReader(HeapGraph& graph, ProcessMemory& memory, const CodeMap& code, const SlackByAddress& slack)
      : graph_(graph), blocks_(graph.blocks), memory_(memory), slack_(slack) {
    for (const CodeMap::Loaded& module : code.loaded()) append(modules_, module.extent);
    for (const proc::Mapping& mapping : memory.mappings()) {
      if (mapping.permissions.find('x') != std::string::npos && !contains(modules_, mapping.start) &&
          mapping.path != "[stack]") {
        append(generated_code_, {mapping.start, mapping.end});
      }
    }
  }

  void find_empty_arrays() {
    for (BlockNumber block = 0; block < blocks_.count(); ++block) {
      if (!blocks_.may_be_only_cookie(block)) continue;
      uint64_t count = 0;
      const uint64_t end = blocks_.span(block).end;
      memory_.each_run(
          {end - word_bytes, end}, [&] { return end_of_dense_run(block); },
          [&](uint64_t, auto words) { count = words[0]; });
      if (count == 0) graph_.blocks.mark_as_empty_array(block);
    }
  }

  void read_roots() {
    PageArray<uint32_t> latest_root(blocks_.count());  // From 1.
    for (uint32_t number = 0; number < graph_.roots.size(); ++number) {
      Root& root = graph_.roots[number];
      const bool keeps_slots = root.kind == ledger::RootKind::module_data;
      BatchedLookups lookups(blocks_, [&](uint64_t slot, BlockNumber target) {
        if (std::exchange(latest_root[target], number + 1) != number + 1 || keeps_slots)
          graph_.root_edges.push_back({slot, number, target});
      });
      const auto add_words = [&](uint64_t address, std::span<const uint64_t> words) {
        lookups.add(words, address, word_bytes, {});
        each_within(generated_code_, {address, address + words.size_bytes()}, [&](Span code) {
          add_unaligned(lookups, code.start,
                        words.subspan((code.start - address) / word_bytes, code.size() / word_bytes));
        });
      };
      add_words(0, std::exchange(root.words, {}));
      for (const Span span : std::exchange(root.spans, {})) {
        each_gap(span, [&](Span gap) { memory_.each_run(gap, [&] { return span.end; }, add_words); });
      }
      lookups.flush();
    }
  }

  void read_blocks() {
    std::vector<BlockNumber>& edges = graph_.edges;
    edges.reserve(2 * size_t{blocks_.count()});
    // `first_edge` counts the edges of the block before it, until they are added up.
    BatchedLookups lookups(blocks_, [&](uint64_t source, BlockNumber target) {
      uint32_t& count = graph_.first_edge[source + 1];
      if (target == source || (count != 0 && edges.back() == target)) return;
      if (edges.size() == max_edges) throw std::bad_alloc();
      edges.push_back(target);
      ++count;
    });
    for (BlockNumber block = 0; block < blocks_.count(); ++block) {
      const Span span = blocks_.span(block);
      const auto wanted_until = [&] { return end_of_dense_run(block); };
      memory_.each_run({span.start, slack_.elsewhere == Slack::unused ? span.end : usable_end(block, wanted_until)},
                       wanted_until, [&](uint64_t address, std::span<const uint64_t> words) {
                         // Pages of the table that stay 0 cost no memory.
                         if (const uint32_t type = address == span.start ? type_of(words.front()) : 0)
                           graph_.types[block] = type;
                         lookups.add(words, block, 0, blocks_.overlapped().empty() ? span : Span{});
                       });
    }
    lookups.flush();
    for (BlockNumber block = 0; block < blocks_.count(); ++block)
      graph_.first_edge[block + 1] += graph_.first_edge[block];
  }

 private:
  // A JIT compiler puts pointers into instructions, at any offset. The JVM has no other to some of its blocks.
  void add_unaligned(auto& lookups, uint64_t address, std::span<const uint64_t> words) {
    if (address != code_end_) last_code_word_ = 0;
    code_end_ = address + words.size_bytes();
    for (const uint64_t word : words) {
      const uint64_t pair[] = {std::exchange(last_code_word_, word), word};
      std::array<uint64_t, word_bytes - 1> between;
      for (size_t offset = 1; offset < word_bytes; ++offset)
        memcpy(&between[offset - 1], reinterpret_cast<const char*>(pair) + offset, word_bytes);
      lookups.add(between, address, 0, {});
    }
  }

  // Calls visit(Span) with each piece of `span` that lies in no block.
  void each_gap(Span span, auto visit) {
    BlockNumber block = blocks_.first_from(span.start);
    uint64_t from = block == 0 ? span.start : std::max(span.start, blocks_.span(block - 1).end);
    for (; block < blocks_.count() && blocks_.span(block).start < span.end; ++block) {
      visit(Span{from, blocks_.span(block).start});
      from = std::max(from, blocks_.span(block).end);
    }
    visit(Span{from, span.end});
  }

  // One read serves the following blocks too, unless whole pages lie between them.
  [[nodiscard]] uint64_t end_of_dense_run(BlockNumber block) const {
    const uint64_t limit = blocks_.span(block).start + ProcessMemory::window_bytes;
    uint64_t end = blocks_.span(block).end;
    while (end < limit && ++block < blocks_.count() && blocks_.span(block).start <= end + 2 * arch::page_size) {
      end = blocks_.span(block).end;
    }
    return end;
  }

  uint64_t usable_end(BlockNumber block, auto& wanted_until) {
    const Span span = blocks_.span(block);
    // Large blocks of mimalloc are multiples of 64 KiB.
    uint64_t end = span.end + span.size() / 4 + (span.size() < 64 << 10 ? 48 : 64 << 10);
    const Slack slack = slack_.at(span.start);
    if (slack == Slack::jemalloc && span.size() != 0) {
      const uint64_t step = span.size() <= 8 ? 8 : std::max<uint64_t>(16, std::bit_floor(span.size() - 1) / 4);
      end = span.start + (span.size() + step - 1) / step * step;
    }
    if (slack == Slack::glibc) {
      // The word before the block is the size of its chunk, with three flags.
      memory_.each_run({span.start - word_bytes, span.start}, wanted_until, [&](uint64_t, auto header) {
        constexpr uint64_t flags = 7;
        constexpr uint64_t is_mapped = 2;
        end = std::min(end, span.start + (header[0] & ~flags) - ((header[0] & is_mapped) != 0 ? 2 : 1) * word_bytes);
      });
    }
    if (block + 1 < blocks_.count()) end = std::min(end, blocks_.span(block + 1).start);
    return std::max(end, span.end);
  }

  uint32_t type_of(uint64_t word) {
    if (word == recent_vtable_) return recent_type_;
    if (word % word_bytes != 0 || modules_.empty() || word < modules_.front().start) return 0;
    const auto module = std::ranges::upper_bound(modules_, word, {}, &Span::end);
    if (module == modules_.end() || word < module->start) return 0;
    const auto [entry, added] = types_.try_emplace(word, graph_.vtables.size() + 1);
    if (added) graph_.vtables.push_back(word);
    recent_vtable_ = word;
    return recent_type_ = entry->second;
  }

  HeapGraph& graph_;
  const SortedBlocks& blocks_;
  ProcessMemory& memory_;
  const SlackByAddress& slack_;
  std::vector<Span> modules_;
  std::vector<Span> generated_code_;
  uint64_t code_end_ = 0;
  uint64_t last_code_word_ = 0;
  absl::flat_hash_map<uint64_t, uint32_t> types_;
  uint64_t recent_vtable_ = 0;
  uint32_t recent_type_ = 0;
};

}  // namespace

HeapGraph::HeapGraph(SortedBlocks&& live, std::vector<Root> all_roots, ProcessMemory& memory, const CodeMap& code,
                     const SlackByAddress& slack)
    : blocks(std::move(live)),
      roots(std::move(all_roots)),
      first_edge(size_t{blocks.count()} + 1),
      types(blocks.count()) {
  GraphReader reader(*this, memory, code, slack);
  reader.find_empty_arrays();
  reader.read_roots();
  reader.read_blocks();
  blocks.drop_index();
}

std::vector<bool> find_reachable(const HeapGraph& graph) {
  std::vector<bool> reached(graph.blocks.count());
  // Breadth first, so that the blocks which come next are known early enough to load their edges.
  constexpr size_t lead = 8;
  PageArray<BlockNumber> queue(graph.blocks.count());
  size_t end = 0;
  const auto reach = [&](BlockNumber block) {
    if (reached[block]) return;
    reached[block] = true;
    queue[end++] = block;
  };
  for (const HeapGraph::RootEdge& edge : graph.root_edges) reach(edge.target);
  for (size_t next = 0; next < end; ++next) {
    if (next + 2 * lead < end) {
      arch::prefetch(&graph.first_edge[queue[next + 2 * lead]]);
      arch::prefetch(graph.edges.data() + graph.first_edge[queue[next + lead]]);
    }
    for (const BlockNumber target : graph.targets_of(queue[next])) reach(target);
  }
  return reached;
}

}  // namespace tinyprof::runner
