#include "analyzer/ranking/site_finder.h"

namespace tinyprof::analyzer {
namespace {

constexpr int max_unnamed_in_allocator = 3;

}  // namespace

FramePosition SiteFinder::site(StackIndex stack) {
  const FramePosition start = past_declared(innermost(stack));
  FramePosition position = program_from(start);
  while (position && serves_allocator(position)) position = program_from(outer(position));
  if (position) return position;
  for (position = start; position; position = outer(position)) {
    if (role(position) != Role::allocator) return position;
  }
  return start;
}

FramePosition SiteFinder::caller(FramePosition position) {
  if (!position) return {};
  return role(position) == Role::program ? program_from(outer(position)) : outer(position);
}

FramePosition SiteFinder::callee_of_site(StackIndex stack) {
  const FramePosition end = site(stack);
  FramePosition callee;
  for (FramePosition position = innermost(stack); position != end; position = outer(position)) callee = position;
  return callee;
}

FramePosition SiteFinder::innermost(StackIndex stack) const {
  if (ledger_.stacks[stack].leaf == 0) return {};
  return {ledger_.stacks.site(stack), 0, ledger_.stacks.caller_node(stack)};
}

FramePosition SiteFinder::outer(FramePosition position) {
  return ++position.inlined < code_at(position.address).roles.size() ? position : at_node(position.next);
}

FramePosition SiteFinder::at_node(uint32_t node) const {
  if (node == 0) return {};
  const ledger::FrameNode& frame = ledger_.stacks.tree()[node];
  return {frame.address, 0, frame.caller};
}

const SiteFinder::Code& SiteFinder::code_at(uint64_t address) {
  if (const auto known = code_.find(address); known != code_.end()) return known->second;
  Code code{{}, !ledger_.names.known_frames(address).empty()};
  const ledger::ModuleNote* module = ledger_.names.module(address);
  for (const ledger::SourceFrame& frame : ledger_.names.frames(address)) {
    code.roles.push_back(wrappers_.role(frame, module != nullptr ? std::string_view(module->path) : ""));
  }
  return code_[address] = std::move(code);
}

FramePosition SiteFinder::past_declared(FramePosition start) {
  if (!wrappers_.any_declared()) return start;
  for (FramePosition position = start; position;) {
    const bool declared = role(position) == Role::declared;
    position = outer(position);
    if (declared && position) start = position;
  }
  return start;
}

FramePosition SiteFinder::program_from(FramePosition position) {
  for (; position; position = outer(position)) {
    const Role found = role(position);
    if (found == Role::program) return position;
    if (found == Role::entry) break;
  }
  return {};
}

// A stripped library has no names for the static functions between its exported allocator and malloc.
bool SiteFinder::serves_allocator(FramePosition position) {
  const uint64_t first = position.address;
  for (int unnamed = 0; position && !code_at(position.address).named; position = outer(position)) {
    if (++unnamed > max_unnamed_in_allocator) return false;
  }
  return position && position.address != first && role(position) == Role::allocator &&
         ledger_.names.module(position.address) == ledger_.names.module(first);
}

}  // namespace tinyprof::analyzer
