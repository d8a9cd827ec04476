// Decides whether a program can take the agent, and puts the agent into its environment. The runner does this for the
// command and the agent for every exec, so there is no allocation and little use of the stack.
#pragma once

#include <elf.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include <cerrno>
#include <cstddef>
#include <cstring>
#include <initializer_list>

#include "shared/channel/layout.h"
#include "shared/channel/records.h"

namespace tinyprof::channel {

inline bool starts_with(const char* text, const char* prefix) {
  for (; *prefix != '\0'; ++text, ++prefix) {
    if (*text != *prefix) return false;
  }
  return true;
}

inline const char* base_name(const char* path) {
  const char* name = path;
  for (; *path != '\0'; ++path) {
    if (*path == '/') name = path + 1;
  }
  return name;
}

class ProgramFile {
 public:
  explicit ProgramFile(long fd) : fd_(fd) {}

  // For an ELF file.
  [[nodiscard]] Obstacle obstacle() {
    if (!read(0, header_) || !starts_with(reinterpret_cast<const char*>(header_.e_ident), ELFMAG)) {
      return Obstacle::none;
    }
    if (header_.e_ident[EI_CLASS] != ELFCLASS64 || header_.e_machine != EM_X86_64) return Obstacle::other_architecture;
    if (gains_privilege()) return Obstacle::privileged;
    Elf64_Phdr segment{};
    if (!find(segment, [](const Elf64_Phdr& s) { return s.p_type == PT_INTERP; })) {
      // The loader has no interpreter either, and can be run as `ld.so PROGRAM`.
      return has_name(DT_SONAME, {"ld-linux"}) ? Obstacle::none : Obstacle::statically_linked;
    }
    if (!starts_with(base_name(text_at(segment.p_offset)), "ld-linux")) return Obstacle::other_libc;
    // A sanitizer's runtime ends the program unless it is the first library.
    return has_name(DT_NEEDED, {"libasan.", "libtsan.", "liblsan.", "libhwasan.", "libclang_rt.asan"})
               ? Obstacle::sanitizer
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
    return sys(SYS_pread64, fd_, &value, sizeof value, offset) == sizeof value;
  }

  const char* text_at(uint64_t offset) {
    const long size = sys(SYS_pread64, fd_, text_, sizeof text_ - 1, offset);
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
    sys(SYS_fstat, fd_, &file);
    sys(SYS_fstatfs, fd_, &mount);
    const bool honoured = (mount.f_flags & ST_NOSUID) == 0;
    const long user = honoured && (file.st_mode & S_ISUID) != 0 ? file.st_uid : sys(SYS_geteuid);
    const long group = honoured && (file.st_mode & S_ISGID) != 0 ? file.st_gid : sys(SYS_getegid);
    if (user != sys(SYS_getuid) || group != sys(SYS_getgid)) return true;
    return honoured && user != 0 && sys(SYS_fgetxattr, fd_, "security.capability", 0, 0) > 0;
  }

  // Whether a dynamic entry with this tag has a name with one of the prefixes.
  bool has_name(Elf64_Sxword tag, std::initializer_list<const char*> prefixes) {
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
      if (entry.d_tag != tag) continue;
      const char* name = text_at(address - load.p_vaddr + load.p_offset + entry.d_un.d_val);
      for (const char* prefix : prefixes) {
        if (starts_with(name, prefix)) return true;
      }
    }
    return false;
  }

  long fd_;
  Elf64_Ehdr header_{};
  char text_[256] = {};
};

// Follows `#!` as the kernel does. A file that cannot be read is given the benefit of the doubt.
inline Obstacle obstacle_of(int directory, const char* path) {
  constexpr int flags = O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY;
  constexpr int max_scripts = 5;
  long fd = *path == '\0' ? sys(SYS_fcntl, directory, F_DUPFD_CLOEXEC, 0) : sys(SYS_openat, directory, path, flags);
  for (int scripts = 0; fd >= 0; ++scripts) {
    ProgramFile file(fd);
    const char* interpreter = scripts < max_scripts ? file.interpreter() : nullptr;
    const Obstacle obstacle = interpreter == nullptr ? file.obstacle() : Obstacle::none;
    sys(SYS_close, fd);
    if (interpreter == nullptr) return obstacle;
    fd = sys(SYS_openat, AT_FDCWD, interpreter, flags);
  }
  return Obstacle::none;
}

// A static program ignores the variables, and hands them on to its children.
constexpr bool takes_variables(Obstacle obstacle) {
  return obstacle == Obstacle::none || obstacle == Obstacle::statically_linked;
}

inline constexpr char preload_variable[] = "LD_PRELOAD=";
// Holds the user's whole LD_PRELOAD entry, if there was one, for the agent to put back.
inline constexpr char saved_preload_variable[] = "TINYPROF_SAVED=";

// The last entry with this prefix, as the loader takes it.
inline char* const* find_entry(char* const* environment, const char* prefix) {
  char* const* found = nullptr;
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    if (starts_with(*environment, prefix)) found = environment;
  }
  return found;
}

// An environment with the agent in it. Our entries come first and the others keep their order.
class AgentEnvironment {
 public:
  AgentEnvironment(char* const* original, const char* session_entry, const char* agent_path)
      : original_(original),
        preload_(find_entry(original, preload_variable)),
        session_entry_(session_entry),
        agent_path_(agent_path) {
    while (original != nullptr && original[count_] != nullptr) ++count_;
  }

  [[nodiscard]] size_t bytes() const {
    const size_t user = preload_ == nullptr ? 0 : strlen(*preload_);
    return pointer_bytes() + sizeof preload_variable + strlen(agent_path_) + sizeof saved_preload_variable + 2 * user;
  }

  // `memory` has bytes() bytes.
  char* const* build(void* memory) const {
    auto** entries = static_cast<const char**>(memory);
    char* text = static_cast<char*>(memory) + pointer_bytes();
    const auto join = [&text](std::initializer_list<const char*> pieces) {
      const char* start = text;
      for (const char* piece : pieces) {
        while (*piece != '\0') *text++ = *piece++;
      }
      *text++ = '\0';
      return start;
    };
    *entries++ = session_entry_;
    *entries++ =
        preload_ == nullptr ? join({preload_variable, agent_path_}) : join({saved_preload_variable, *preload_});
    for (size_t i = 0; i < count_; ++i) {
      *entries++ = original_ + i == preload_
                       ? join({preload_variable, agent_path_, ":", *preload_ + sizeof preload_variable - 1})
                       : original_[i];
    }
    *entries = nullptr;
    return static_cast<char* const*>(memory);
  }

 private:
  [[nodiscard]] size_t pointer_bytes() const { return (count_ + 3) * sizeof(char*); }

  char* const* original_;
  char* const* preload_;
  const char* session_entry_;
  const char* agent_path_;
  size_t count_ = 0;
};

}  // namespace tinyprof::channel
