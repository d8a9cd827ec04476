// The files that a recording is written to. Folders are held open, so that renaming one disturbs nothing.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

#include "shared/base/fd.h"

namespace tinyprof::runner {

// Throws Error, and writes nothing, if less than 64 MiB or 1% of the file system, whichever is less, would stay free.
// That room is for the program, and for the last receipt.
void append_leaving_room(int fd, std::string_view bytes, const std::filesystem::path& path);

// Every file that it makes is private. Calls throw Error.
class Folder {
 public:
  explicit Folder(const std::filesystem::path& path);

  [[nodiscard]] int descriptor() const { return fd_.get(); }
  // Absolute, and as it is now.
  [[nodiscard]] std::filesystem::path path() const;

  // Makes the file or empties it, and opens it for appending. A link is not followed.
  Fd create(const std::string& name) const;  // NOLINT(modernize-use-nodiscard)
  // The same for a name that the user has chosen, so a link is written through. It is open for reading too.
  [[nodiscard]] Fd create_through_link(const std::string& name) const;
  // A file that goes when it is closed. It is open for reading too.
  [[nodiscard]] Fd create_unnamed() const;
  // As append_leaving_room.
  void append(const std::string& name, std::string_view bytes) const;
  // A reader sees the old content or the new, never a part.
  void replace(const std::string& name, std::string_view content) const;
  // The same for content that `produce` hands over in pieces.
  using Append = std::function<void(std::string_view)>;
  void replace(const std::string& name, const std::function<void(const Append&)>& produce) const;
  void overwrite(const std::string& name, uint64_t offset, std::string_view bytes) const;
  // In one step, and over any file of that name.
  void rename(const std::string& from, const std::string& to) const;
  void remove(const std::string& name) const;

 private:
  [[nodiscard]] Fd open_file(const std::string& name, int flags) const;

  Fd fd_;
  std::filesystem::path first_path_;
};

struct Destination {
  // With `-o FILE.jsonl`: where the command's own last image goes.
  struct MainLedger {
    Folder parent;
    std::string name;
    bool is_stream = false;  // A FIFO or a device. The ledger is then kept in `folder`, and copied there at the end.
  };

  Folder folder;
  std::optional<MainLedger> main_ledger;
};

}  // namespace tinyprof::runner
