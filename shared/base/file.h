// Reads and writes whole files. Every function throws an Error that names the file.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <string_view>

namespace tinyprof {

// Hands the content to `consume` piece by piece. Pipes and /proc files work too.
void read_pieces(const std::filesystem::path& path, const std::function<void(std::string_view)>& consume);

// A file longer than `max_bytes` is refused with FileTooLarge.
std::string read_file(const std::filesystem::path& path, uint64_t max_bytes);

// The same for UTF-8 that a person saved: a byte-order mark is dropped and CRLF becomes LF.
// UTF-16 and binary files are refused with NotText.
std::string read_text_file(const std::filesystem::path& path, uint64_t max_bytes);

// Writes every byte, across signals and short writes. `path` is for the message.
void write_all(int fd, std::string_view bytes, const std::filesystem::path& path);

// A recording holds command lines, paths and a copy of the program, so its files are their owner's alone.
// Takes every right to an open file or folder from other users. Under sudo, it goes to the user who called that. A pipe
// or a device stays as it is, as does a file on a volume that has no owners.
void make_private(int fd);

struct FileOwner {
  uid_t user;
  gid_t group;  // -1 if unknown, which chown takes as no change.
};

// Who called sudo, if this process is root by that.
std::optional<FileOwner> sudo_user();

// Only the change of owner under sudo.
void give_to_sudo_user(int fd);

}  // namespace tinyprof
