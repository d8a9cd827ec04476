#include "runner/blind_spots/anonymous_mappings.h"

#include <absl/container/flat_hash_map.h>
#include <sys/mman.h>

#include <algorithm>

#include "shared/base/spans.h"
#include "shared/metrics/sample_weight.h"

namespace tinyprof::runner {
namespace {

// A hooked call that maps no more than this needs it for its block or for a table.
constexpr uint64_t largest_mapping_for_one_call = 8 << 20;
constexpr uint64_t largest_followed_block = uint64_t{16} << 30;
constexpr size_t max_site_frames = 16;

std::vector<CodeMap::Place> places_of(const CodeMap& code, const StackTree& stacks, uint32_t node) {
  std::vector<CodeMap::Place> places;
  for (; node != 0; node = stacks.frame(node).caller) places.push_back(code.place_of(stacks.frame(node).address));
  return places;
}

}  // namespace

// The loader calls a library's constructors, and __libc_start_main itself an executable's. From glibc 2.34 it has a
// second frame of libc's between it and `main`.
bool AnonymousMappings::is_in_constructor(const std::vector<CodeMap::Place>& places) const {
  using Role = CodeMap::Role;
  if (std::ranges::count(places, Role::loader, &CodeMap::Place::role) != 0) return true;
  const size_t depth = places.size();
  return depth >= 3 && places[depth - 1].role == Role::executable && places[depth - 2].role == Role::libc &&
         places[depth - 3].role == Role::executable &&
         !calls_main_(code_.libc_start() + places[depth - 2].file_address);
}

// What one stack mapped or, under a hook or in a constructor, what one call did.
struct AnonymousMappings::SiteState {
  struct Granule {
    uint32_t resident_bytes = 0;  // The most that a snapshot found.
    bool held_block = false;
  };

  MappingSite site;
  Mapper mapper;
  absl::flat_hash_map<uint64_t, Granule> granules;
  bool has_been_resident = false;
  bool has_held_block = false;
  // Its memory is known to be a table, a pool that was filled in advance, or one vast block.
  bool is_accounted_for = false;
};

AnonymousMappings::AnonymousMappings(const CodeMap& code, const StackTree& stacks, uint64_t sample_bytes,
                                     CallsMain calls_main)
    : code_(code), stacks_(stacks), sample_bytes_(sample_bytes), calls_main_(std::move(calls_main)) {}
AnonymousMappings::~AnonymousMappings() = default;

// The state of the site that made this mapping. Null for a mapping that is not tracked.
std::shared_ptr<AnonymousMappings::SiteState> AnonymousMappings::state_of(const Record& record, uint64_t size,
                                                                          const StackPath& path) {
  const bool is_hooked = (record.head.flags & protocol::child) != 0 || path.hook_caller() != path.leaf();
  const auto& leaf = stacks_.frame(path.leaf());
  const Mapper innermost{leaf.address, stacks_.frame(leaf.caller).address};
  if (is_hooked) allocators_mappers_.insert(innermost);
  if (is_hooked && size <= largest_mapping_for_one_call) return nullptr;
  if (const auto known = states_by_node_.find(path.leaf()); !is_hooked && known != states_by_node_.end())
    return known->second;

  const std::vector<CodeMap::Place> places = places_of(code_, stacks_, path.leaf());
  const bool is_brk = record.head.call == Call::brk;
  auto mapper = places.begin();
  if (is_brk && mapper != places.end() && mapper->role == CodeMap::Role::libc) ++mapper;  // sbrk
  std::shared_ptr<SiteState> state;
  if (mapper != places.end() && (mapper->role == CodeMap::Role::executable || mapper->role == CodeMap::Role::library)) {
    state = std::make_shared<SiteState>();
    MappingSite& site = state->site;
    state->mapper = innermost;
    site.module = mapper->module;
    site.is_executable = mapper->role == CodeMap::Role::executable;
    site.path = code_.path_of(site.module);
    site.is_brk = is_brk;
    site.cause = is_hooked                   ? MappingSite::hooked_call
                 : is_in_constructor(places) ? MappingSite::constructor
                                             : MappingSite::other_call;
    for (auto place = mapper; place != places.end() && place->role == mapper->role && place->module == site.module;
         ++place) {
      if (site.addresses.size() < max_site_frames) site.addresses.push_back(place->file_address);
    }
    if (site.cause != MappingSite::other_call) return state;
  }
  if (!is_hooked) states_by_node_[path.leaf()] = state;
  return state;
}

void AnonymousMappings::replace(Span span, std::shared_ptr<SiteState> state, uint64_t time_ns) {
  if (span.start >= span.end || span.end > arch::address_limit) return;
  mapped_bytes_ -= mappings_.erase(span.start, span.size());
  if (!state) return;
  mapped_bytes_ += span.size();
  mappings_.assign(span.start, span.size(), {time_ns, std::move(state)});
  const uint64_t first = span.start / granule_bytes;
  const uint64_t count = std::min<uint64_t>((span.end - 1) / granule_bytes - first + 1, recent_.size());
  for (uint64_t granule = first; granule < first + count; ++granule) recent_[granule % recent_.size()] = {};
}

void AnonymousMappings::add_page_operation(const Record& record, const ledger::Event& event, const StackPath& path) {
  if (!event.succeeded) return;
  const Span span{event.address, event.address + event.len};
  if (event.kind == ledger::Kind::unmap) return replace(span, nullptr, 0);
  if (event.kind == ledger::Kind::remap) {
    const auto old = mappings_.first_ending_after(event.old_address);
    auto state = old != mappings_.ranges().end() && old->first <= event.old_address ? old->second.value.state : nullptr;
    replace({event.old_address, event.old_address + event.old_len}, nullptr, 0);
    return replace(span, std::move(state), event.time_ns);
  }
  if (event.kind != ledger::Kind::map) return;
  const uint32_t flags = record.fixed<protocol::Page>().page_flags;
  const bool is_private_memory = event.call == Call::brk || ((flags & MAP_ANONYMOUS) != 0 && (flags & MAP_SHARED) == 0);
  // An allocator may commit and decommit parts of what it has reserved by mapping them again.
  if (is_private_memory && (flags & MAP_FIXED) != 0 && (record.head.flags & protocol::child) != 0) return;
  replace(span, is_private_memory ? state_of(record, event.len, path) : nullptr, event.time_ns);
}

void AnonymousMappings::add_block(uint64_t address, uint64_t size, uint8_t alignment_log2) {
  if (address == 0 || address >= arch::address_limit || size >= arch::address_limit) return;
  // The program may use all of the block's size class, which is up to a quarter more.
  const uint64_t end = address + size + size / 4 + 1;
  auto next = mappings_.first_ending_after(address);
  if (sample_bytes_ == 0) {
    Span& known = recent_[address / granule_bytes % recent_.size()];
    known.start = address / granule_bytes * granule_bytes;
    known.end = known.start + granule_bytes;
    const bool is_inside = next != mappings_.ranges().end() && next->first <= address;
    if (is_inside) known.start = std::max(known.start, next->first);
    if (next != mappings_.ranges().begin()) known.start = std::max(known.start, std::prev(next)->second.end);
    if (next != mappings_.ranges().end()) known.end = std::min(known.end, is_inside ? next->second.end : next->first);
  } else if (next != mappings_.ranges().end() && next->first <= address) {
    const double footprint = 2 * static_cast<double>(size) + 32 + static_cast<double>(1ULL << (alignment_log2 & 31));
    next->second.value.state->site.sampled_footprint +=
        footprint * ledger::sample_weight(std::max<uint64_t>(size, 1), sample_bytes_);
  }
  for (; next != mappings_.ranges().end() && next->first < end; ++next) {
    SiteState& state = *next->second.value.state;
    if (size > largest_followed_block) state.is_accounted_for = true;
    if (!std::exchange(state.has_held_block, true)) allocators_mappers_.insert(state.mapper);
    if (state.is_accounted_for) continue;
    const uint64_t last = (std::min(end, next->second.end) - 1) / granule_bytes;
    for (uint64_t granule = std::max(address, next->first) / granule_bytes; granule <= last; ++granule) {
      state.granules[granule].held_block = true;
    }
  }
}

void AnonymousMappings::add_memory_note(const ledger::Note& note, uint64_t time_ns) {
  if (mapped_bytes_ <= least_unseen_heap_bytes || note.topic != ledger::Snapshot::topic) return;
  if (!ledger::add_piece(snapshot_, note)) return;
  add_snapshot(time_ns);
  snapshot_ = {};
}

void AnonymousMappings::add_snapshot(uint64_t time_ns) {
  absl::flat_hash_map<std::pair<SiteState*, uint64_t>, uint32_t> bytes_by_granule;
  for (const auto& [start, mapping] : mappings_.ranges()) {
    // The process ran on, so the snapshot may show what lay there before a mapping of this round.
    if (snapshot_.waiter == 0 && mapping.value.time_ns >= time_ns) continue;
    SiteState* const state = mapping.value.state.get();
    uint64_t resident = 0;
    each_within(snapshot_.present, {start, mapping.end}, [&](Span run) {
      resident += run.size();
      for (uint64_t at = run.start, stop = 0; at < run.end; at = stop) {
        stop = std::min(run.end, (at / granule_bytes + 1) * granule_bytes);
        bytes_by_granule[{state, at / granule_bytes}] += static_cast<uint32_t>(stop - at);
      }
    });
    if (resident == 0 || state->site.cause == MappingSite::other_call) continue;
    if (!std::exchange(state->has_been_resident, true)) other_resident_states_.push_back(mapping.value.state);
    // A range that is reserved for a heap is used bit by bit. A table, or a pool under mlockall, is resident
    // throughout.
    const uint64_t size = mapping.end - start;
    state->is_accounted_for |= size >= granule_bytes && resident >= size - size / 64;
  }
  for (const auto& [key, bytes] : bytes_by_granule) {
    uint32_t& most = key.first->granules[key.second].resident_bytes;
    most = std::max(most, bytes);
  }
}

std::vector<MappingSite> AnonymousMappings::sites() const {
  std::vector<MappingSite> sites;
  const auto add = [&](const SiteState& state) {
    MappingSite site = state.site;
    for (const auto& [number, granule] : state.granules) {
      (granule.held_block ? site.resident_with_blocks : site.resident_without_blocks) += granule.resident_bytes;
      site.held_block |= granule.held_block;
    }
    site.has_allocators_mapper = allocators_mappers_.contains(state.mapper);
    // A hooked call that got its block elsewhere mapped a table.
    const bool is_table = site.cause == MappingSite::hooked_call && !site.held_block;
    if (is_table || state.is_accounted_for) site.resident_without_blocks = 0;
    sites.push_back(std::move(site));
  };
  for (const auto& [node, state] : states_by_node_) {
    if (state) add(*state);
  }
  for (const auto& state : other_resident_states_) add(*state);
  return sites;
}

}  // namespace tinyprof::runner
