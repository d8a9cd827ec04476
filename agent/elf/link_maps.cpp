#include "agent/elf/link_maps.h"

#include "agent/base/imports.h"

// The linker gives this name to the agent's own ELF header.
extern "C" [[gnu::visibility("hidden")]] const Elf64_Ehdr __ehdr_start;

namespace tinyprof::agent {
namespace {

// These two have had their places since glibc 2.3.
constexpr unsigned self_word = 5;
constexpr unsigned namespace_word = 6;

const uint64_t* words_of(const link_map* map) { return reinterpret_cast<const uint64_t*>(map); }

// The other words move from release to release, so they are found in a record whose values are known. This gives the
// index of the first two neighbours that `fit`, or 0.
unsigned find_words(const link_map* known, auto fit) {
  constexpr unsigned least_words_of_record = 136;
  for (unsigned index = namespace_word + 1; is_glibc() && index + 1 < least_words_of_record; ++index) {
    if (fit(words_of(known)[index], words_of(known)[index + 1])) return index;
  }
  return 0;
}

}  // namespace

const link_map* agent_map() {
  static const link_map* found = nullptr;  // By the constructor at the latest, when the list cannot change.
  for (const link_map* map = executable_map(); found == nullptr; map = map->l_next) {
    if (map->l_ld == _DYNAMIC) found = map;
  }
  return found;
}

const link_map* executable_map() { return loader_state().r_map; }

bool is_loader(const link_map* map) { return map->l_addr == loader_state().r_ldbase; }

const link_map* loader_map() {
  const link_map* map = executable_map();
  while (map != nullptr && !is_loader(map)) map = map->l_next;
  return map;
}

bool is_link_map(const link_map* map) { return words_of(map)[self_word] == reinterpret_cast<uint64_t>(map); }

uint64_t namespace_of(const link_map* map) { return words_of(map)[namespace_word]; }

Range mapped_range(const link_map* map) {
  static unsigned index = 0;  // Of l_map_start, which l_map_end follows.
  if (index == 0) {
    index = find_words(agent_map(), [](uint64_t start, uint64_t end) {
      return start == reinterpret_cast<uint64_t>(&__ehdr_start) && end > reinterpret_cast<uint64_t>(_DYNAMIC);
    });
  }
  return index == 0 ? Range{} : Range{words_of(map)[index], words_of(map)[index + 1] - words_of(map)[index]};
}

const Elf64_Phdr* program_headers_of(const link_map* map) {
  const unsigned index = find_words(executable_map(), [](uint64_t headers, uint64_t entry) {
    return headers == auxiliary_value(AT_PHDR) && entry == auxiliary_value(AT_ENTRY);
  });
  return index == 0 ? nullptr : reinterpret_cast<const Elf64_Phdr*>(words_of(map)[index]);
}

}  // namespace tinyprof::agent
