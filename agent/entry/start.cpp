// Starts the agent in a process that was given it by LD_PRELOAD.
#include <cerrno>
#include <utility>

#include "agent/base/image.h"
#include "agent/base/imports.h"
#include "agent/base/seccomp.h"
#include "agent/build_trace/file_hooks.h"
#include "agent/elf/elf_image.h"
#include "agent/elf/module_lookup.h"
#include "agent/entry/environment.h"
#include "agent/entry/standalone.h"
#include "agent/hooks/install.h"
#include "agent/transport/connection.h"
#include "agent/transport/image_start.h"
#include "agent/transport/thread_writer.h"

namespace tinyprof::agent {

namespace {

using protocol::BlindSpot;

// Also finds the real functions, which the hooks need whether or not there is a collector.
bool connect() {
  char* const* environment = current_environment();
  char* const* entry = protocol::find_entry(environment, protocol::session_variable);
  const protocol::Session session = entry == nullptr ? protocol::Session{} : protocol::Session::parse(*entry);
  const bool allowed = evaluate_inherited_filters(session, *protocol::value_of(environment, trust_variable) == '1');
  find_real_functions();
  if (session.cookie != 0) {
    if (!allowed) report_refusal(session);
    return allowed && connect_to(session);
  }
  const char* output = protocol::value_of(environment, protocol::output_variable);
  return *output != '\0' && start_own_collector(output, environment);
}

// Go execs without libc, so its children need the variables to stay. An attach leaves none behind.
bool children_need_variables() {
  return process.connected.load() && !connection.settings.attached &&
         (image.blind_spot == BlindSpot::patching_refused || is_go_program());
}

void after_fork() { const ScopedWriter joined; }

// The agent is linked with `-z initfirst`, so this runs before every other constructor, libc's too. None of them sees
// our variables, or enters a sandbox unobserved.
[[gnu::constructor]] void construct() {
  static bool has_run = false;
  if (std::exchange(has_run, true)) return;
  if (loaded_late()) {
    process.mode.store(Mode::forward);
    __register_atfork(nullptr, nullptr, after_fork, nullptr);
    return;
  }
  started_mode();
  if (!children_need_variables()) hide_variables();
  yield_heap_to_sanitizer();
  if (!process.connected.load()) return;
  const int saved_errno = errno;
  // A child joins at once, before it can enter a sandbox. One that is made without the handlers joins on its first
  // call.
  if (is_linked(__register_atfork)) __register_atfork(nullptr, nullptr, after_fork, nullptr);
  if (process.uses_libunwind) load_libunwind(current_environment(), connection.settings.libunwind);
  errno = saved_errno;
}

}  // namespace

// Before glibc 2.34 libpthread also asks to be first, and the loader grants that to only one library: the later one.
// But libpthread's constructor ends by calling this function of libc, so the agent still comes before all the others.
extern "C" [[gnu::visibility("default")]] void* __libc_pthread_init(void* generation, void* reclaim, void* functions) {
  uint64_t libcs = 0;
  for (const link_map* map = agent_map()->l_next; libcs == 0; map = map->l_next)
    libcs = ElfImage(map).address_of(__func__);
  void* const result = reinterpret_cast<decltype(&__libc_pthread_init)>(libcs)(generation, reclaim, functions);
  construct();
  return result;
}

// No second thread exists yet: making one allocates.
void start() {
  const int saved_errno = errno;
  process.mode.store(Mode::forward);
  image.argv = initial_arguments();
  if (connect()) {
    const SignalsBlocked blocked;
    const protocol::Settings& settings = connection.settings;
    const bool supported = !protocol::hides_heap(image.blind_spot);
    const bool heap = settings.heap && supported;
    if (!settings.heap) image.blind_spot = BlindSpot::none;
    if (heap) list_modules();
    if (heap) install_heap_hooks();
    install_process_hooks();
    process.uses_libunwind = (settings.libunwind || settings.check_unwinder) && heap;
    process.connected.store(true);
    if (begin_image(Origin::exec)) await_detours(nullptr);
    if (heap && process.connected.load()) begin_recording(settings.sample_bytes);
    start_file_hooks();
  }
  errno = saved_errno;
}

}  // namespace tinyprof::agent
