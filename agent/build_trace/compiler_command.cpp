#include "agent/build_trace/compiler_command.h"

#include <sys/stat.h>

#include "agent/base/process.h"

namespace tinyprof::agent {
namespace {

using Trace = CompilerCommand::Trace;

bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

// `name`, `name-14` or `name-14.0`.
bool is_named(const char* file, const char* name) {
  if (!starts_with(file, name)) return false;
  const char* rest = file + strlen(name);
  return *rest == '\0' || (*rest == '-' && is_digit(rest[1]));
}

// From `clang-17`, or Debian's `llvm-14/bin/clang`. 0 if the path does not say.
unsigned major_version(const char* path) {
  unsigned version = 0;
  for (; *path != '\0'; ++path) {
    for (const char* prefix : {"/llvm-", "/clang-", "/lld-"}) {
      const char* digit = starts_with(path, prefix) ? path + strlen(prefix) : "";
      if (is_digit(*digit)) version = 0;
      for (; is_digit(*digit); ++digit) version = version * 10 + (*digit - '0');
    }
  }
  return version;
}

bool starts_with_any(const char* word, std::initializer_list<const char*> prefixes) {
  for (const char* prefix : prefixes) {  // NOLINT(readability-use-anyofallof)
    if (starts_with(word, prefix)) return true;
  }
  return false;
}

// What the arguments say, those in response files too.
class CompilerOptions {
 public:
  explicit CompilerOptions(char* const* argv) {
    while (*++argv != nullptr) take(*argv, 0);
  }

  bool own_trace = false;
  bool user_trace = false;
  bool keeps_command_line = false;
  bool names_json = false;
  bool for_windows = false;
  bool unread = false;

 private:
  static constexpr int max_nesting = 4;

  void take(const char* word, int depth) {  // NOLINT(misc-no-recursion)
    if (*word == '@') return take_file(word + 1, depth + 1);
    own_trace |= equal(word, own_trace_mark);
    if (word[0] == '-' && word[1] == '-') ++word;  // Most options may have one dash or two.
    user_trace |= equal(word, "-ftime-trace") || equal(word, "-time-trace") ||
                  starts_with_any(word, {"-ftime-trace=", "-time-trace="});
    keeps_command_line |= starts_with_any(
        word, {"-frecord-command-line", "-frecord-gcc-switches", "-grecord-command-line", "-grecord-gcc-switches",
               "-fembed-bitcode", "-gcodeview", "-MJ", "-gen-cdb-fragment-path", "-###", "-reproduce"});
    names_json |= ends_with(word, ".json");
    for_windows |=
        ends_with(word, "-msvc") || equal(word, "-driver-mode=cl") ||
        starts_with_any(starts_with(word, "-m") ? word + 2 : word, {"i386pe", "thumb2pe", "arm64pe", "arm64ecpe"});
  }

  // A name that leads nowhere is an ordinary argument. A pipe can be read only once, which is for the compiler to do.
  void take_file(const char* path, int depth) {  // NOLINT(misc-no-recursion)
    struct stat file = {};
    if (guarded_syscall<Syscall::stat>(path, &file) != 0 || (S_ISREG(file.st_mode) && file.st_size == 0)) return;
    const long fd = S_ISREG(file.st_mode) && depth <= max_nesting ? guarded_syscall<Syscall::open_to_read>(path) : -1;
    const long bytes = file.st_size + 1;
    const long memory = guarded_syscall<Syscall::map_private>(bytes);
    if (fd >= 0 && !failed(memory) && guarded_syscall<Syscall::read>(fd, memory, file.st_size) == file.st_size) {
      take_words(reinterpret_cast<char*>(memory), depth);
    } else {
      unread = true;
    }
    if (fd >= 0) guarded_syscall<Syscall::close>(fd);
    if (!failed(memory)) guarded_syscall<Syscall::unmap>(memory, bytes);
  }

  // Splits in place, as LLVM does: at spaces outside quotes, with a backslash to escape.
  void take_words(char* text, int depth) {  // NOLINT(misc-no-recursion)
    if (starts_with(text, "\xef\xbb\xbf")) text += 3;
    unread |= starts_with_any(text, {"\xff\xfe", "\xfe\xff"});
    while (*text != '\0') {
      char* const word = text;
      char* end = text;
      for (char quote = 0; *text != '\0';) {
        const char letter = *text++;
        if (letter == '\\' && *text != '\0') {
          *end++ = *text++;
        } else if (quote != 0 ? letter == quote : letter == '"' || letter == '\'') {
          quote = quote != 0 ? '\0' : letter;
        } else if (quote == 0 && static_cast<unsigned char>(letter) <= ' ') {
          break;
        } else {
          *end++ = letter;
        }
      }
      *end = '\0';
      take(word, depth);
    }
  }
};

void decide(CompilerCommand& command, const CompilerOptions& options) {
  if (options.user_trace) {
    command.trace = Trace::asked_by_user;
  } else if (command.why_untraced != nullptr) {
    return;
  } else if (options.unread) {
    command.why_untraced = "it has a response file that cannot be read beforehand";
  } else if (options.keeps_command_line) {
    command.why_untraced = "it writes its command line into its output";
  } else if (options.for_windows) {
    command.why_untraced = "it builds for Windows";
  } else if (command.is_clang && options.names_json && !command.takes_trace_path) {
    command.why_untraced = "before Clang 16, the trace cannot be told from another .json file of the command's";
  } else {
    command.trace = Trace::to_ask_for;
  }
}

CompilerCommand examine_clang(unsigned version, char* const* argv) {
  constexpr unsigned first_to_allow_unused_options = 14;
  constexpr unsigned first_with_trace_path = 16;
  CompilerCommand command{.backend = "Clang", .is_clang = true, .takes_trace_path = version >= first_with_trace_path};
  CompilerOptions options(argv);
  if (starts_with(argv[1], "-cc1")) {
    if (options.user_trace) command.trace = options.own_trace ? Trace::asked_by_driver : Trace::asked_by_user;
    return command;
  }
  options.for_windows |= starts_with(base_name(argv[0]), "clang-cl");
  if (version < first_to_allow_unused_options)
    command.why_untraced = "its path does not show it to be Clang 14 or later";
  decide(command, options);
  return command;
}

// One program is the linker for every system, by the name that it is called or by -flavor.
CompilerCommand examine_lld(unsigned version, char* const* argv) {
  constexpr unsigned first_with_trace = 11;
  CompilerCommand command{.backend = "LLD"};
  const char* name = base_name(argv[0]);
  bool for_elf = starts_with(name, "ld.lld") || equal(name, "ld") || ends_with(name, "-ld.lld") ||
                 (ends_with(name, "-ld") && !ends_with(name, "wasm-ld"));
  if (equal(argv[1], "-flavor") && argv[2] != nullptr) {
    command.fixed_arguments = 3;
    for_elf = equal(argv[2], "gnu") || equal(argv[2], "ld") || equal(argv[2], "ld.lld");
  }
  if (!for_elf) command.why_untraced = "it does not link ELF";
  if (version != 0 && version < first_with_trace) command.why_untraced = "it is older than LLD 11";
  decide(command, CompilerOptions(argv));
  return command;
}

}  // namespace

CompilerCommand examine_command(const char* executable, char* const* argv) {
  if (argv[0] == nullptr || argv[1] == nullptr) return {};
  const char* file = base_name(executable);
  if (is_named(file, "clang") || is_named(file, "clang++")) return examine_clang(major_version(executable), argv);
  if (is_named(file, "lld") || is_named(file, "ld.lld") || is_named(file, "rust-lld")) {
    return examine_lld(major_version(executable), argv);
  }
  return {};
}

}  // namespace tinyprof::agent
