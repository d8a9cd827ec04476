// Decides whether a program can take the agent. The runner does this for the command and the agent for every exec, so
// there is no allocation and little use of the stack.
#pragma once

#include <elf.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include <cerrno>
#include <initializer_list>

#include "shared/channel/environment.h"
#include "shared/channel/own_calls.h"
#include "shared/channel/records.h"
#include "shared/channel/text.h"

namespace tinyprof::channel {

// The arguments of execveat.
struct Launch {
  int directory;
  const char* path;
  char* const* argv = nullptr;
  char* const* environment = nullptr;
};

// A sanitizer's runtime must own malloc, and some end the program unless they are the first library.
inline bool is_sanitizer_runtime(const char* name) {
  for (const char* prefix : {"libasan.", "libtsan.", "liblsan.", "libhwasan.", "libclang_rt.asan"}) {
    if (starts_with(name, prefix)) return true;
  }
  return false;
}

inline bool preloads_sanitizer(char* const* environment) {
  const char* const list = value_of(environment, preload_variable);
  for (const char* at = list; *at != '\0'; ++at) {
    if ((at == list || at[-1] == '/' || at[-1] == ':' || at[-1] == ' ') && is_sanitizer_runtime(at)) return true;
  }
  return false;
}

// For `ld.so [OPTION...] PROGRAM`: whether an option makes it print something in place of running the program.
inline bool loader_only_prints(char* const* argv) {
  for (unsigned index = 1; argv != nullptr && argv[0] != nullptr && argv[index] != nullptr; ++index) {
    const char* option = after_prefix(argv[index], "--");
    if (option == nullptr) return false;
    for (const char* name : {"list", "verify", "help", "version"}) {
      if (starts_with(option, name)) return true;
    }
    if (!equal(option, "inhibit-cache") && argv[++index] == nullptr) break;  // The others have a value.
  }
  return false;
}

class ProgramFile {
 public:
  explicit ProgramFile(long fd) : fd_(fd) {}

  // For an ELF file, or one that may be run and not read.
  [[nodiscard]] Obstacle obstacle(const Launch& launch) {
    if (!read(0, header_)) return gains_privilege() ? Obstacle::privileged : Obstacle::none;
    if (!starts_with(reinterpret_cast<const char*>(header_.e_ident), ELFMAG)) return Obstacle::none;
    Elf64_Phdr interpreter{};
    const bool native = header_.e_ident[EI_CLASS] == ELFCLASS64 && header_.e_machine == EM_X86_64;
    const bool dynamic = native && find(interpreter, [](const Elf64_Phdr& s) { return s.p_type == PT_INTERP; });
    // The loader has no interpreter either, and can be run as `ld.so PROGRAM`.
    const bool is_loader =
        native && !dynamic && has_name(DT_SONAME, [](const char* name) { return starts_with(name, "ld-linux"); });

    // ldd tries the loader of each architecture.
    const bool other_loader_prints = starts_with(base_name(launch.path), "ld-linux") && loader_only_prints(launch.argv);
    if (!native) return other_loader_prints ? Obstacle::nothing_runs : Obstacle::other_architecture;
    if (gains_privilege()) return Obstacle::privileged;
    if (!dynamic && !is_loader) return Obstacle::statically_linked;
    if (dynamic && !starts_with(base_name(text_at(interpreter.p_offset)), "ld-linux")) return Obstacle::other_libc;
    if (find_entry(launch.environment, "LD_TRACE_LOADED_OBJECTS=") != nullptr ||
        (is_loader && loader_only_prints(launch.argv))) {
      return Obstacle::nothing_runs;
    }
    return preloads_sanitizer(launch.environment) || has_name(DT_NEEDED, is_sanitizer_runtime) ? Obstacle::sanitizer
                                                                                               : Obstacle::none;
  }

  // The interpreter that a script names, or null.
  const char* interpreter() {
    if (!starts_with(text_at(0), "#!")) return nullptr;
    char* start = text_ + 2;
    while (*start == ' ' || *start == '\t') ++start;
    char* end = start;
    while (*end != '\0' && *end != ' ' && *end != '\t' && *end != '\n') ++end;
    *end = '\0';
    return start;
  }

 private:
  template <class Value>
  bool read(uint64_t offset, Value& value) const {
    return own<OwnCall::read_at>(fd_, &value, sizeof value, offset) == sizeof value;
  }

  const char* text_at(uint64_t offset) {
    const long size = own<OwnCall::read_at>(fd_, text_, sizeof text_ - 1, offset);
    text_[size < 0 ? 0 : size] = '\0';
    return text_;
  }

  template <class Predicate>
  bool find(Elf64_Phdr& segment, Predicate wanted) const {
    for (unsigned i = 0; i < header_.e_phnum && read(header_.e_phoff + i * sizeof segment, segment); ++i) {
      if (wanted(segment)) return true;
    }
    return false;
  }

  // The loader of such a program refuses LD_PRELOAD.
  [[nodiscard]] bool gains_privilege() const {
    struct stat file = {};
    struct statfs mount = {};
    uid_t user = 0;
    uid_t effective_user = 0;
    gid_t group = 0;
    gid_t effective_group = 0;
    uint32_t saved = 0;
    if (own<OwnCall::stat_file>(fd_, &file) != 0 || own<OwnCall::get_users>(&user, &effective_user, &saved) != 0 ||
        own<OwnCall::get_groups>(&group, &effective_group, &saved) != 0) {
      return false;
    }
    own<OwnCall::stat_mount>(fd_, &mount);
    const bool honoured = (mount.f_flags & ST_NOSUID) == 0;
    if (honoured && (file.st_mode & S_ISUID) != 0) effective_user = file.st_uid;
    if (honoured && (file.st_mode & S_ISGID) != 0) effective_group = file.st_gid;
    if (effective_user != user || effective_group != group) return true;
    return honoured && user != 0 && own<OwnCall::get_attribute>(fd_, "security.capability") > 0;
  }

  // Whether a dynamic entry with this tag has such a name.
  bool has_name(Elf64_Sxword tag, bool (*wanted)(const char*)) {
    Elf64_Phdr dynamic{};
    if (!find(dynamic, [](const Elf64_Phdr& s) { return s.p_type == PT_DYNAMIC; })) return false;
    Elf64_Dyn entry{};
    uint64_t at = dynamic.p_offset;
    while (read(at, entry) && entry.d_tag != DT_NULL && entry.d_tag != DT_STRTAB) at += sizeof entry;
    const uint64_t address = entry.d_un.d_ptr;
    Elf64_Phdr load{};
    if (!find(load, [&](const Elf64_Phdr& s) { return s.p_type == PT_LOAD && address - s.p_vaddr < s.p_filesz; })) {
      return false;
    }
    for (at = dynamic.p_offset; read(at, entry) && entry.d_tag != DT_NULL; at += sizeof entry) {
      if (entry.d_tag == tag && wanted(text_at(address - load.p_vaddr + load.p_offset + entry.d_un.d_val))) return true;
    }
    return false;
  }

  long fd_;
  Elf64_Ehdr header_{};
  char text_[256] = {};
};

// Follows `#!` as the kernel does. A file that cannot be examined is given the benefit of the doubt.
inline Obstacle obstacle_of(const Launch& launch) {
  constexpr int max_scripts = 5;
  const auto open = [](int directory, const char* path) {
    const long fd = own<OwnCall::open_program>(directory, path);
    return fd == -EACCES ? own<OwnCall::open_path>(directory, path) : fd;
  };
  bool borrowed = *launch.path == '\0';
  long fd = borrowed ? launch.directory : open(launch.directory, launch.path);
  for (int scripts = 0; fd >= 0; ++scripts, borrowed = false) {
    ProgramFile file(fd);
    const char* interpreter = scripts < max_scripts ? file.interpreter() : nullptr;
    const Obstacle obstacle = interpreter == nullptr ? file.obstacle(launch) : Obstacle::none;
    if (!borrowed) own<OwnCall::close>(fd);
    if (interpreter == nullptr) return obstacle;
    fd = open(AT_FDCWD, interpreter);
  }
  return Obstacle::none;
}

// Does what the loader will do, which would complain on the program's standard error. A change of user or of root
// folder, a sandbox or a mount with `noexec` may be in the way.
inline bool can_load(const char* agent_path, CallSet forbidden) {
  const long fd = own<OwnCall::open_to_read>(agent_path);
  if (fd < 0) return fd == -EMFILE || fd == -ENFILE;  // The exec may close some.
  const long code = own<OwnCall::map_file_as_code>(fd);
  if (!failed(code)) own<OwnCall::unmap>(code, page_size);
  own<OwnCall::close>(fd);
  return (code != -EPERM && code != -EACCES) || (forbidden & set_of(OwnCall::map_file_as_code)) != 0;
}

// The same, with what keeps the agent out of any program.
inline Obstacle obstacle_of(const Launch& launch, const char* agent_path, CallSet forbidden) {
  const Obstacle obstacle = obstacle_of(launch);
  if (obstacle != Obstacle::none && obstacle != Obstacle::statically_linked) return obstacle;
  if (!can_start_without(forbidden)) return Obstacle::seccomp;
  return can_load(agent_path, forbidden) ? obstacle : Obstacle::agent_unreachable;
}

// A static program ignores the variables, and hands them on to its children.
constexpr bool takes_variables(Obstacle obstacle) {
  return obstacle == Obstacle::none || obstacle == Obstacle::statically_linked;
}

}  // namespace tinyprof::channel
