// Decides whether a program can take the agent. The runner does this for the command and the agent for every exec, so
// there is no allocation and little use of the stack.
#pragma once

#include <elf.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <sys/statvfs.h>

#include <cerrno>

#include "shared/elf/dynamic.h"
#include "shared/elf/headers.h"
#include "shared/freestanding/c_strings.h"
#include "shared/protocol/environment.h"
#include "shared/protocol/records.h"
#include "shared/syscalls/agent_syscalls.h"

namespace tinyprof::protocol {

// The arguments of execveat.
struct ExecRequest {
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

// `name` is a soname. The file may have any name: Homebrew's is ld.so.
inline bool is_glibcs_loader(const char* name) { return starts_with(name, "ld-linux"); }

class ProgramFile {
 public:
  explicit ProgramFile(long fd) : fd_(fd) {}

  template <class Value>
  bool read(uint64_t offset, Value& value) const {
    return syscalls::guarded_syscall<syscalls::Syscall::read_at>(fd_, &value, sizeof value, offset) == sizeof value;
  }

  // For an ELF file, or one that may be run and not read.
  [[nodiscard]] BlindSpot blind_spot(const ExecRequest& exec) {
    if (!read(0, header_)) return gains_privilege() ? BlindSpot::privileged : BlindSpot::none;
    if (!elf::has_magic(&header_)) return BlindSpot::none;
    Elf64_Phdr interpreter{};
    const bool native = elf::is_native(header_);
    const bool dynamic = native && find(interpreter, [](const Elf64_Phdr& s) { return s.p_type == PT_INTERP; });
    // The loader has no interpreter either, and can be run as `ld.so PROGRAM`.
    const bool is_loader = native && !dynamic && has_name(DT_SONAME, is_glibcs_loader);

    // ldd tries the loader of each architecture.
    const bool other_loader_prints = is_glibcs_loader(base_name(exec.path)) && loader_only_prints(exec.argv);
    if (!native) return other_loader_prints ? BlindSpot::nothing_runs : BlindSpot::other_architecture;
    if (gains_privilege()) return BlindSpot::privileged;
    if (!dynamic && !is_loader) return BlindSpot::statically_linked;
    if (dynamic && is_other_loader(text_at(interpreter.p_offset))) return BlindSpot::other_libc;
    if (find_entry(exec.environment, "LD_TRACE_LOADED_OBJECTS=") != nullptr ||
        (is_loader && loader_only_prints(exec.argv))) {
      return BlindSpot::nothing_runs;
    }
    return preloads_sanitizer(exec.environment) || has_name(DT_NEEDED, is_sanitizer_runtime) ? BlindSpot::sanitizer
                                                                                             : BlindSpot::none;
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
  // A loader that cannot be read is taken for glibc's.
  [[gnu::noinline]] static bool is_other_loader(const char* path) {
    const long fd = syscalls::guarded_syscall<syscalls::Syscall::open_program>(syscalls::at_cwd, path);
    if (fd < 0) return false;
    ProgramFile loader(fd);
    const bool is_other = loader.read(0, loader.header_) && !loader.has_name(DT_SONAME, is_glibcs_loader);
    syscalls::guarded_syscall<syscalls::Syscall::close>(fd);
    return is_other;
  }

  const char* text_at(uint64_t offset) {
    const long size = syscalls::guarded_syscall<syscalls::Syscall::read_at>(fd_, text_, sizeof text_ - 1, offset);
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
    if (syscalls::guarded_syscall<syscalls::Syscall::stat_file>(fd_, &file) != 0 ||
        syscalls::guarded_syscall<syscalls::Syscall::get_users>(&user, &effective_user, &saved) != 0 ||
        syscalls::guarded_syscall<syscalls::Syscall::get_groups>(&group, &effective_group, &saved) != 0) {
      return false;
    }
    syscalls::guarded_syscall<syscalls::Syscall::stat_mount>(fd_, &mount);
    const bool honoured = (mount.f_flags & ST_NOSUID) == 0;
    if (honoured && (file.st_mode & S_ISUID) != 0) effective_user = file.st_uid;
    if (honoured && (file.st_mode & S_ISGID) != 0) effective_group = file.st_gid;
    if (effective_user != user || effective_group != group) return true;
    return honoured && user != 0 &&
           syscalls::guarded_syscall<syscalls::Syscall::get_attribute>(fd_, "security.capability") > 0;
  }

  // Whether a dynamic entry with this tag has such a name.
  bool has_name(Elf64_Sxword tag, bool (*wanted)(const char*)) {
    Elf64_Phdr dynamic{};
    if (!find(dynamic, [](const Elf64_Phdr& s) { return s.p_type == PT_DYNAMIC; })) return false;
    const uint64_t address = elf::read_dynamic(*this, dynamic.p_offset).strings;
    Elf64_Phdr load{};
    if (!find(load, [&](const Elf64_Phdr& s) { return s.p_type == PT_LOAD && address - s.p_vaddr < s.p_filesz; })) {
      return false;
    }
    bool found = false;
    elf::for_each_dynamic_entry(*this, dynamic.p_offset, [&](int64_t other, uint64_t name) {
      found = found || (other == tag && wanted(text_at(address - load.p_vaddr + load.p_offset + name)));
    });
    return found;
  }

  long fd_;
  Elf64_Ehdr header_{};
  char text_[256] = {};
};

// Follows `#!` as the kernel does. A file that cannot be examined is assumed to take the agent.
inline BlindSpot blind_spot_of(const ExecRequest& exec) {
  constexpr int max_scripts = 5;
  const auto open = [](int directory, const char* path) {
    const long fd = syscalls::guarded_syscall<syscalls::Syscall::open_program>(directory, path);
    return fd == -EACCES ? syscalls::guarded_syscall<syscalls::Syscall::open_path>(directory, path) : fd;
  };
  bool borrowed = *exec.path == '\0';
  long fd = borrowed ? exec.directory : open(exec.directory, exec.path);
  for (int scripts = 0; fd >= 0; ++scripts, borrowed = false) {
    ProgramFile file(fd);
    const char* interpreter = scripts < max_scripts ? file.interpreter() : nullptr;
    const BlindSpot blind_spot = interpreter == nullptr ? file.blind_spot(exec) : BlindSpot::none;
    if (!borrowed) syscalls::guarded_syscall<syscalls::Syscall::close>(fd);
    if (interpreter == nullptr) return blind_spot;
    fd = open(AT_FDCWD, interpreter);
  }
  return BlindSpot::none;
}

// Whether the loader will be able to map the agent; if not, it would complain on the program's standard error. A change
// of user or of root folder, a sandbox or a `noexec` mount can prevent it.
inline bool can_load(const char* agent_path, syscalls::SyscallSet forbidden) {
  // Unlike an open, this does not use the capabilities that the exec will drop.
  if (syscalls::guarded_syscall<syscalls::Syscall::test_path>(syscalls::at_cwd, agent_path) == -EACCES) return false;
  const long fd = syscalls::guarded_syscall<syscalls::Syscall::open_to_read>(agent_path);
  if (fd < 0) return fd == -EMFILE || fd == -ENFILE;  // The exec may close some.
  const long code = syscalls::guarded_syscall<syscalls::Syscall::map_file_as_code>(fd);
  if (!arch::failed(code)) syscalls::guarded_syscall<syscalls::Syscall::unmap>(code, arch::page_size);
  syscalls::guarded_syscall<syscalls::Syscall::close>(fd);
  return (code != -EPERM && code != -EACCES) ||
         (forbidden & syscalls::set_of(syscalls::Syscall::map_file_as_code)) != 0;
}

// The same, and also checks that the agent itself can be loaded and can start under the seccomp filters.
inline BlindSpot blind_spot_of(const ExecRequest& exec, const char* agent_path, syscalls::SyscallSet forbidden) {
  const BlindSpot blind_spot = blind_spot_of(exec);
  if (blind_spot != BlindSpot::none && blind_spot != BlindSpot::statically_linked) return blind_spot;
  if (!syscalls::can_start_without(forbidden)) return BlindSpot::seccomp;
  return can_load(agent_path, forbidden) ? blind_spot : BlindSpot::agent_unreachable;
}

// A static program ignores the variables, and hands them on to its children.
constexpr bool takes_variables(BlindSpot blind_spot) {
  return blind_spot == BlindSpot::none || blind_spot == BlindSpot::statically_linked;
}

}  // namespace tinyprof::protocol
