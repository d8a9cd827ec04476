// What the tarball has in bin/. It starts the program of its own name in lib/tinyprof/bundled, with the loader and the
// libraries that are there.
//
// It maps the program and the loader as execve would. An execve of the loader would change the process's name, its
// command line and /proc/self/exe, by which the runner finds the agent and knows other runners.
//
// It has no libc, as that would register things with the kernel, such as rseq, which the real one must register.
#include <elf.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <climits>
#include <initializer_list>
#include <span>

#include "shared/arch/arch.h"
#include "shared/freestanding/c_strings.h"

namespace tinyprof {
namespace {

using arch::failed;
using arch::page_ceil;
using arch::page_floor;
using arch::raw_syscall;

// The loader replaces $ORIGIN after it has split the list, so the folder's name may hold a colon.
constexpr char library_path[] = "LD_LIBRARY_PATH=$ORIGIN/" BUNDLED_FOLDER;

char own_path[PATH_MAX];
const char* own_name = "tinyprof";

// Kept for restore_environment.
const uint64_t* real_environment;
uint64_t* loaders_environment;
uint64_t program_entry;

[[noreturn]] void fail(std::initializer_list<const char*> cause) {
  constexpr int cannot_start = 127;  // As the loader exits.
  char line[2 * PATH_MAX];
  TextBuffer text(line);
  text << own_name << ": ";
  for (const char* piece : cause) text << piece;
  text << '\n';
  raw_syscall(SYS_write, STDERR_FILENO, line, std::ranges::find(line, '\0') - line);
  for (;;) raw_syscall(SYS_exit_group, cannot_start);
}

struct MappedFile {
  uint64_t base = 0;
  Elf64_Ehdr header{};
};

int protection_of(const Elf64_Phdr& segment) {
  return ((segment.p_flags & PF_R) != 0 ? PROT_READ : 0) | ((segment.p_flags & PF_W) != 0 ? PROT_WRITE : 0) |
         ((segment.p_flags & PF_X) != 0 ? PROT_EXEC : 0);
}

bool map_segment(long fd, uint64_t base, const Elf64_Phdr& segment) {
  const auto map = [&](uint64_t start, uint64_t end, int flags, uint64_t offset) {
    return start == end || !failed(raw_syscall(SYS_mmap, start, end - start, protection_of(segment),
                                               MAP_PRIVATE | MAP_FIXED | flags, fd, offset));
  };
  const uint64_t start = base + segment.p_vaddr;
  const uint64_t data_end = start + segment.p_filesz;
  if (!map(page_floor(start), page_ceil(data_end), 0, page_floor(segment.p_offset))) return false;
  if (segment.p_memsz == segment.p_filesz) return true;
  // The .bss starts in the last page of the file's data.
  for (uint64_t at = data_end; at < page_ceil(data_end); ++at) *reinterpret_cast<volatile char*>(at) = 0;
  return map(page_ceil(data_end), page_ceil(start + segment.p_memsz), MAP_ANONYMOUS, 0);
}

MappedFile map_bundled_file(const char* name) {
  char path[PATH_MAX];
  TextBuffer text(path);
  for (const char* letter = own_path; letter != own_name; ++letter) text << *letter;
  text << BUNDLED_FOLDER "/" << name;
  const long fd = raw_syscall(SYS_openat, AT_FDCWD, path, O_RDONLY | O_CLOEXEC);
  if (failed(fd)) fail({"cannot open ", path, "; keep the unpacked folder together, and link to the programs in bin"});

  MappedFile file;
  const auto read_at = [&](uint64_t offset, void* data, size_t size) {
    return raw_syscall(SYS_pread64, fd, data, size, offset) == static_cast<long>(size);
  };
  Elf64_Phdr table[32];
  if (!read_at(0, &file.header, sizeof file.header) || file.header.e_type != ET_DYN ||
      file.header.e_phnum > std::size(table) ||
      !read_at(file.header.e_phoff, table, file.header.e_phnum * sizeof *table)) {
    fail({path, " is not a position-independent ELF program"});
  }
  const std::span segments(table, file.header.e_phnum);
  const auto file_size = static_cast<uint64_t>(raw_syscall(SYS_lseek, fd, 0, SEEK_END));
  uint64_t size = 0;
  for (const Elf64_Phdr& segment : segments) {
    if (segment.p_type != PT_LOAD) continue;
    if (segment.p_offset + segment.p_filesz > file_size) fail({path, " is cut short; unpack the tarball again"});
    size = std::max(size, segment.p_vaddr + segment.p_memsz);
  }
  const long base = raw_syscall(SYS_mmap, 0, size, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  file.base = base;
  for (const Elf64_Phdr& segment : segments) {
    if (failed(base) || (segment.p_type == PT_LOAD && !map_segment(fd, file.base, segment))) {
      fail({"cannot map ", path, " into memory"});
    }
  }
  raw_syscall(SYS_close, fd);
  return file;
}

// Gives the word after the null that ends a list.
const uint64_t* after_list(const uint64_t* list) {
  while (*list != 0) ++list;
  return list + 1;
}

}  // namespace

// These are in start.S.
extern "C" [[noreturn]] void enter(const uint64_t* stack, uint64_t address);
extern "C" void after_loader();

// The stack that the kernel made holds argc, argv, the environment and the auxiliary vector. The loader gets a copy.
extern "C" [[noreturn]] void launch(const uint64_t* kernels_stack) {
  if (failed(raw_syscall(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", own_path, sizeof own_path - 1))) {
    fail({"cannot find its own folder, as /proc is not mounted"});
  }
  own_name = base_name(own_path);
  const MappedFile program = map_bundled_file(own_name);
  const MappedFile loader = map_bundled_file("ld.so");
  program_entry = program.base + program.header.e_entry;

  real_environment = after_list(kernels_stack + 1);
  const uint64_t* const auxiliary = after_list(real_environment);
  const uint64_t* end = auxiliary;
  while (*end != AT_NULL) end += 2;
  end += 2;

  constexpr size_t stack_alignment_bits = 128;
  auto* const stack = static_cast<uint64_t*>(
      __builtin_alloca_with_align((end - kernels_stack + 1) * sizeof(uint64_t), stack_alignment_bits));
  uint64_t* next = stack;
  for (const uint64_t* word = kernels_stack; word != real_environment; ++word) *next++ = *word;

  // LD_PRELOAD, GLIBC_TUNABLES and the like are meant for the profiled program and its libc. So the loader and the
  // libraries' constructors see only the library path, repeated to leave room for the real environment.
  loaders_environment = next;
  for (const uint64_t* word = real_environment; word != auxiliary; ++word) {
    *next++ = reinterpret_cast<uint64_t>(library_path);
  }
  *next++ = 0;

  for (const uint64_t* entry = auxiliary; entry != end; entry += 2) {
    uint64_t value = entry[1];
    switch (entry[0]) {
      case AT_PHDR: value = program.base + program.header.e_phoff; break;
      case AT_PHNUM: value = program.header.e_phnum; break;
      case AT_BASE: value = loader.base; break;
      case AT_ENTRY: value = reinterpret_cast<uint64_t>(after_loader); break;
      case AT_SECURE:  // The loader would ignore the library path.
        if (value != 0) fail({"the tarball's programs cannot run setuid, setgid or with file capabilities; use sudo"});
        break;
      default: break;
    }
    *next++ = entry[0];
    *next++ = value;
  }
  enter(stack, loader.base + loader.header.e_entry);
}

// Runs between the loader and the program, and gives the program's entry point. `environ` points to this array.
extern "C" uint64_t restore_environment() {
  for (size_t index = 0; (loaders_environment[index] = real_environment[index]) != 0;) ++index;
  return program_entry;
}

}  // namespace tinyprof
