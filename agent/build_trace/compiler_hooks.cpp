#include "agent/build_trace/compiler_hooks.h"

#include "agent/base/image.h"
#include "agent/build_trace/compiler_command.h"
#include "agent/patch/redirect.h"
#include "agent/transport/connection.h"
#include "agent/transport/modules.h"
#include "agent/transport/thread_writer.h"
#include "agent/transport/writer_memory.h"
#include "shared/protocol/messages.h"

namespace tinyprof::agent {
namespace {

using Trace = CompilerCommand::Trace;
using StartMain = int(void* main, int argc, const char** argv, void* init, void* fini, void* loader_fini, void* stack);

// Never opened: it only has to be recognised.
constexpr char trace_path_option[] = "-ftime-trace=/dev/null/tinyprof.json";
constexpr const char* asked_path = trace_path_option + sizeof "-ftime-trace";

constinit CompilerCommand command;
StartMain* real_start_main = nullptr;
std::atomic<uint64_t> traces{0};

// Clang's driver would warn of the option when it only links or assembles, and would delete a trace that it knew of,
// in place of the object file, after an error. So the option is passed with -Xclang, which the driver does not look at.
const char** add_options(const char** at) {
  const auto add = [&](std::initializer_list<const char*> options) {
    for (const char* option : options) *at++ = option;
  };
  if (command.is_clang) {
    add({"--start-no-unused-arguments", "-Xclang", command.takes_trace_path ? trace_path_option : "-ftime-trace",
         "-Xclang", own_trace_mark, "--end-no-unused-arguments"});
  } else {
    add({"--time-trace"});
  }
  return at;
}

int hook_start_main(void* main, int argc, const char** argv, void* init, void* fini, void* loader_fini, void* stack) {
  constexpr int spare = 8;
  if (auto** const longer = static_cast<const char**>(map_private((argc + spare) * sizeof *argv))) {
    const char** at = add_options(std::copy_n(argv, command.fixed_arguments, longer));
    argc = static_cast<int>(std::copy(argv + command.fixed_arguments, argv + argc, at) - longer);
    argv = longer;
  }
  return real_start_main(main, argc, argv, init, fini, loader_fini, stack);
}

bool is_trace(const char* path) {
  if (command.trace == Trace::asked_by_user) return ends_with(path, ".json") || ends_with(path, ".time-trace");
  if (!command.is_clang) return ends_with(path, ".time-trace");
  return command.takes_trace_path ? equal(path, asked_path) : ends_with(path, ".json");
}

}  // namespace

bool start_compiler_hooks() {
  if (connection.settings.trace_folder[0] == '\0') return false;
  const ScopedWriter writer;
  if (!writer) return false;
  command = examine_command(executable_path(writer->text(), PATH_MAX), image.argv);
  if (command.trace == Trace::none && command.why_untraced != nullptr)
    writer->send(protocol::UntracedMessage{}, {command.why_untraced});
  return command.trace != Trace::none;
}

void ask_compiler_for_trace() {
  if (command.trace != Trace::to_ask_for) return;
  const ElfImage executable(executable_map());
  executable.for_each_got_entry([&](uint64_t* entry, const char* name) {
    if (real_start_main != nullptr || !equal(name, "__libc_start_main")) return;
    for (const link_map* map = executable_map(); map != nullptr && real_start_main == nullptr; map = map->l_next) {
      real_start_main = reinterpret_cast<StartMain*>(ElfImage(map).address_of(name));
    }
    StartMain* const hook = hook_start_main;
    overwrite(executable, entry, &hook, sizeof hook);
  });
}

long open_compiler_trace(const char* path, int flags) {
  constexpr int anew = O_CREAT | O_TRUNC;
  if (command.trace == Trace::none || (flags & anew) != anew || !is_trace(path)) return -1;
  long fd = -1;
  if (const ScopedWriter writer; writer && command.trace == Trace::asked_by_user) {
    writer->send(protocol::CompilerTraceMessage{}, {command.backend, path, working_folder(writer->text(), PATH_MAX)});
  } else if (writer) {
    TextBuffer{writer->text()} << connection.settings.trace_folder << '/' << uint64_t{image.key} << '.' << ++traces;
    fd = raw_syscall(SYS_openat, syscalls::at_cwd, writer->text(), flags, S_IRUSR | S_IWUSR);
    writer->send(protocol::CompilerTraceMessage{}, {command.backend, writer->text(), ""});
  }
  // The compiler would fail if it had nowhere to write.
  if (fd < 0 && command.trace != Trace::asked_by_user) fd = guarded_syscall<Syscall::open_to_write>("/dev/null");
  return fd;
}

}  // namespace tinyprof::agent
