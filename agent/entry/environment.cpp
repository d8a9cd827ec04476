#include "agent/entry/environment.h"

#include <elf.h>
#include <unistd.h>

#include <cstring>

#include "agent/base/imports.h"
#include "agent/elf/elf_image.h"
#include "shared/protocol/environment.h"

namespace tinyprof::agent {
namespace {

// Removes the agent and one separator from an LD_PRELOAD list. Returns true if the list is then empty. A parent that
// knows nothing of us may have added libraries on either side.
bool remove_agent_from(char* list) {
  const auto is_separator = [](char letter) { return letter == ':' || letter == ' '; };
  for (char* at = list; *at != '\0'; ++at) {
    const char* rest = at == list || is_separator(at[-1]) ? after_prefix(at, agent_map()->l_name) : nullptr;
    if (rest == nullptr || (*rest != '\0' && !is_separator(*rest))) continue;
    if (*rest != '\0') {
      memmove(at, rest + 1, strlen(rest));
      return false;
    }
    if (at != list) at[-1] = '\0';
    return at == list;
  }
  return false;
}

// Ends the shortened environment array. Some programs, and Go's runtime, expect the auxiliary vector right after its
// null, so each two unused pointers become an AT_IGNORE entry of that vector. If their number is odd, `spare` stays in
// the environment.
void close_array(char** end, char** old_end, char* spare) {
  if ((old_end - end) % 2 != 0) *end++ = spare;
  for (*end++ = nullptr; end < old_end; end += 2) {
    end[0] = reinterpret_cast<char*>(AT_IGNORE);
    end[1] = nullptr;
  }
}

// The end of the strings, if each follows the one before. Otherwise null.
char* end_of_contiguous(char** entries) {
  char* end = *entries;
  for (; *entries == end; ++entries) end += strlen(end) + 1;
  return *entries == nullptr ? end : nullptr;
}

}  // namespace

char** initial_arguments() {
  if (is_glibc()) return static_cast<char**>(__libc_stack_end) + 1;
  // musl has set `environ` by now. The count stands before the arguments.
  char** argv = environ - 1;
  while (argv[-1] != reinterpret_cast<char*>(environ - 1 - argv)) --argv;
  return argv;
}

char** current_environment() {
  if (environ != nullptr) return environ;
  char** const argv = initial_arguments();
  return argv + reinterpret_cast<uintptr_t>(argv[-1]) + 1;
}

// A program that sets its title, as PostgreSQL and nginx do, writes over its arguments and then over the environment's
// strings for as long as each follows the one before. So the user's strings are packed together, provided that no
// constructor has run that could hold a pointer to one. What is left over becomes one entry that only /proc/PID/environ
// shows.
void hide_variables() {
  char** const entries = current_environment();
  if (protocol::find_entry(entries, protocol::session_variable) == nullptr) return;
  char* const strings_end = environ == nullptr ? end_of_contiguous(entries) : nullptr;
  char* free_space = *entries;
  char* const* preload = protocol::find_entry(entries, protocol::preload_variable);
  char* spare = nullptr;
  char** kept = entries;
  char** entry = entries;
  for (; *entry != nullptr; ++entry) {
    char* text = *entry;
    if (starts_with(text, protocol::session_variable)) spare = text;
    if (protocol::is_hidden_variable(text)) continue;
    if (entry == preload && remove_agent_from(text + sizeof protocol::preload_variable - 1)) continue;
    if (strings_end != nullptr) {
      const size_t size = strlen(text) + 1;
      if (text != free_space) text = static_cast<char*>(memmove(free_space, text, size));
      free_space += size;
    }
    *kept++ = text;
  }
  if (strings_end != nullptr) {
    spare = free_space;
    TextBuffer filler(spare, strings_end - spare);
    filler << protocol::session_variable;
    for (const char* at = spare; at != strings_end; ++at) filler << ':';
  }
  close_array(kept, entry, spare);
}

}  // namespace tinyprof::agent
