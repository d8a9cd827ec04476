#include <unistd.h>

#include "runner/base/exit_status.h"
#include "runner/base/messages.h"
#include "runner/control/client.h"
#include "runner/modes/modes.h"
#include "runner/recording/closing_lines.h"
#include "runner/recording/output.h"
#include "shared/base/error.h"
#include "shared/base/text.h"

namespace tinyprof::runner {
namespace {

namespace fs = std::filesystem;

Error another_users(const fs::path& name) {
  return {"PermissionDenied", "this is another user's recording; only its owner and root may control it", name};
}

Error no_recording(const fs::path& name) {
  return {"NotARecording", "there is no recording of this name; give the folder or the file that -o named", name};
}

Error why_nobody_answers(const fs::path& name, const fs::path& folder) {
  if (!fs::exists(folder / Receipt::file_name)) return no_recording(name);
  if (access((folder / Receipt::file_name).c_str(), R_OK) != 0) return another_users(name);
  if (read_receipt(folder).status != Receipt::Status::running)
    return {"RecordingEnded", "this recording has ended", name};
  if (fs::exists(folder / control_socket_name))
    return {"RecordingEnded", "this recording's tinyprof-run was killed, or runs on another machine", name};
  return {"NoControlSocket",
          "this recording takes no requests: its set-up still runs, it is of --rounds, or its file system or a seccomp "
          "filter allows no socket",
          name};
}

ControlReply ask(const fs::path& name, const fs::path& folder, const ControlRequest& request) try {
  if (!fs::is_directory(folder)) throw no_recording(name);
  if (const auto reply = send_request(Folder(folder), request)) return *reply;
  throw why_nobody_answers(name, folder);
} catch (const std::system_error& error) {
  if (error.code() == std::errc::permission_denied) throw another_users(name);
  throw Error("ControlFailed", "cannot reach the recording's tinyprof-run: " + error.code().message(), name);
}

}  // namespace

int control_recording(const fs::path& name, const ControlRequest& request) {
  const fs::path folder = folder_for(name);
  const ControlReply reply = ask(name, folder, request);
  for (const std::string& line : reply.lines) reply.done ? say(line) : complain(line);
  if (!reply.done) return exit_runner_failed;

  // A FIFO gets its ledger only after the run.
  const fs::path to_read = fs::is_regular_file(name) || name == folder ? name : folder;
  if (request.action == ControlAction::mark) {
    say("set the mark " + shell_quote(request.mark));
  } else if (request.action == ControlAction::scan) {
    say("next: " + analyzer_command("leaks", to_read));
    say("  or: " + analyzer_command("retainers", to_read));
  } else {
    const Receipt receipt = read_receipt(folder);
    if (receipt.failure) complain("the recording is incomplete: " + *receipt.failure);
    for (const std::string& line : closing_lines({receipt}, to_read)) say(line);
    if (receipt.failure) return exit_runner_failed;
  }
  return 0;
}

}  // namespace tinyprof::runner
