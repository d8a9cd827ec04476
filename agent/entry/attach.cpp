// What the runner calls in a process that it has stopped. The calling thread may have been anywhere, in malloc too,
// so nothing here takes a lock.
#include "shared/protocol/attach.h"

#include <sys/prctl.h>

#include <cerrno>
#include <climits>

#include "agent/base/image.h"
#include "agent/base/seccomp.h"
#include "agent/elf/module_lookup.h"
#include "agent/hooks/install_detours.h"
#include "agent/runtimes/python.h"
#include "agent/transport/connection.h"
#include "agent/transport/fork_probe.h"
#include "agent/transport/image_start.h"
#include "agent/transport/modules.h"
#include "agent/transport/sampler.h"
#include "agent/transport/thread_names.h"
#include "agent/transport/thread_writer.h"
#include "agent/unwind/executable_memory.h"
#include "agent/unwind/registered_frames.h"

namespace tinyprof::agent {
namespace {

void serve(protocol::AttachRequest& request);

}  // namespace

extern "C" {
[[gnu::visibility("default")]] constinit protocol::AttachPort tinyprof_attach_port{protocol::attach_version, serve,
                                                                                   &connection.control, false};
}

namespace {

using protocol::AttachAnswer;
using protocol::AttachRequest;
using protocol::AttachStep;
using protocol::BlindSpot;

char attached_executable[PATH_MAX];

template <class Item = uint64_t>
std::span<const Item> array_at(uint64_t address, uint64_t count) {
  return {reinterpret_cast<const Item*>(address), count};
}

void unhook(const AttachRequest& request) {
  stop_recording();
  if (tinyprof_attach_port.hooked && request.loader_idle) leave_python();
  if (tinyprof_attach_port.hooked && remove_hooks(request.loader_idle)) tinyprof_attach_port.hooked = false;
}

void release(const AttachRequest& request) {
  for (const uint64_t thread : array_at(request.threads, request.thread_count)) copy_in_thread(thread, self) = {};
  ThreadWriter::unmap_all();
  remove_fork_marker();
  forget_modules();
  sampled_blocks.clear();
  if (connection.control != nullptr) guarded_syscall<Syscall::unmap>(connection.control, sizeof(protocol::Control));
  connection.control = nullptr;
  connection.session = {};
  image.first_ring = nullptr;
}

AttachAnswer begin(AttachRequest& request) {
  int tsc_mode = PR_TSC_ENABLE;
  guarded_syscall<Syscall::get_tsc_mode>(&tsc_mode);
  if (tsc_mode != PR_TSC_ENABLE) stamps.stop_using_tsc();
  const AttachPlan plan{array_at(request.resume_addresses, request.resume_address_count),
                        array_at<protocol::MovedStart>(request.starts, request.start_count),
                        array_at<protocol::PlannedDetour>(request.detours, request.detour_count)};
  request.conflicting_pc = plan_hooks(plan);
  if (request.conflicting_pc != 0) return AttachAnswer::conflict;
  if (!connect_while_traced(request.session)) {
    drop_planned_hooks();
    return AttachAnswer::no_channel;
  }
  tinyprof_attach_port.hooked = true;
  set_evaluated_filters(request.session.filters);
  find_generated_code();
  forget_registered_frames();
  const bool sees_saved_pointers = install_planned_hooks(plan);

  TextBuffer{attached_executable} << reinterpret_cast<const char*>(request.executable);
  image.executable = attached_executable;
  image.argv = reinterpret_cast<char* const*>(request.argv);
  image.pid_namespace = request.pid_namespace;
  take_threads_as_named(array_at(request.threads, request.thread_count));
  process.connected.store(true);
  if (!begin_image(Origin::attach)) {
    unhook(request);
    release(request);
    return AttachAnswer::no_ring;
  }
  if (request.thread_count > 1) stamps.share(connection.settings.synchronized_tsc);
  if (!sees_saved_pointers) send_blind_spot(BlindSpot::saved_pointers);
  if (has_other_namespace()) send_blind_spot(BlindSpot::other_namespace);
  join_python();
  begin_recording(connection.settings.sample_bytes);
  return AttachAnswer::done;
}

void serve(AttachRequest& request) {
  const int saved_errno = errno;
  // The runner may be unable to read a filter that the agent saw being installed.
  set_forbidden_calls(forbidden_calls() | request.forbidden_calls);
  list_modules();
  if (request.step != AttachStep::begin) unhook(request);
  if (request.step == AttachStep::release) release(request);
  request.answer = request.step == AttachStep::begin ? begin(request) : AttachAnswer::done;
  errno = saved_errno;
}

}  // namespace
}  // namespace tinyprof::agent
