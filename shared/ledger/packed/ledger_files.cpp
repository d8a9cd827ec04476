#include "shared/ledger/packed/ledger_files.h"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>

#include "shared/base/error.h"
#include "shared/ledger/packed/chunk.h"
#include "shared/ledger/packed/packed.h"

namespace tinyprof::ledger::packed {

std::optional<LedgerFiles::File> LedgerFiles::File::open(const std::string& name) {
  File file{name, std::make_shared<Fd>(::open(name.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK))};
  if (!*file.fd && (errno == ENOENT || errno == ENAMETOOLONG)) return std::nullopt;
  if (!*file.fd) throw_errno("FileUnreadable", "cannot open", name);
  file.measure();
  return file;
}

// In this order, since the word leads only to what has been written.
void LedgerFiles::File::measure() {
  size = file_header_bytes;
  index_word = read_at<uint64_t>(index_word_offset).value_or(0);
  struct stat status = {};
  if (fstat(fd->get(), &status) != 0) throw_errno("FileUnreadable", "cannot read", name);
  size = status.st_size;
  inode = status.st_ino;
}

template <class Plain>
std::optional<Plain> LedgerFiles::File::read_at(uint64_t offset) const {
  Plain plain{};
  const size_t count = open_range(name, fd, offset, size)->read(reinterpret_cast<char*>(&plain), sizeof plain);
  return count == sizeof plain ? std::optional(plain) : std::nullopt;
}

bool LedgerFiles::File::has_segments() const { return read_at<uint32_t>(magic.size()) == format_version; }

// A file whose start is damaged counts as the first, so that reading it tells what is wrong.
uint32_t LedgerFiles::File::number() const {
  const auto header = has_segments() ? read_at<CheckpointHeader>(file_header_bytes) : std::nullopt;
  return header && header->check == header->expected_check() ? static_cast<uint32_t>(header->file) : 0;
}

std::optional<CheckpointHeader> LedgerFiles::File::whole_checkpoint(uint64_t offset) const {
  const auto header = read_at<CheckpointHeader>(offset);
  if (header) header->verify();
  return header && offset + sizeof *header + header->body_bytes <= size ? header : std::nullopt;
}

// The recorder drops a file by giving the next one its name. If it does so meanwhile, the list may have a gap.
LedgerFiles::LedgerFiles(std::filesystem::path path) : path_(std::move(path)) {
  while (const std::optional<File> oldest = File::open(path_)) {
    if (!files_.empty() && oldest->inode == files_.front().inode) break;
    first_ = oldest->number();
    files_ = {*oldest};
    open_later_files();
  }
  if (files_.empty()) throw_errno("FileUnreadable", "cannot open", path_);
}

// A file is whole once the next exists, so it is measured after that has been seen.
void LedgerFiles::open_later_files() {
  while (files_.back().has_segments() && last() != UINT32_MAX) {
    std::optional<File> next = File::open(segment_file_name(path_, last() + 1));
    if (!next) return;
    files_.back().measure();
    files_.push_back(std::move(*next));
  }
}

bool LedgerFiles::refresh(uint32_t current) {
  for (; first_ < current; ++first_) files_.pop_front();
  files_.back().measure();
  open_later_files();
  const std::optional<File> oldest = File::open(path_);
  if (!oldest || oldest->number() <= last()) return true;
  if (oldest->number() != last() + 1) return false;
  files_.back().measure();
  files_.push_back(*oldest);
  return true;
}

std::unique_ptr<Input> LedgerFiles::input(uint32_t file, uint64_t offset) const {
  return open_range(at(file).name, at(file).fd, offset, at(file).size);
}

double LedgerFiles::share_before(uint32_t file, uint64_t offset) const {
  uint64_t before = offset;
  uint64_t all = 0;
  for (uint32_t index = 0; index < files_.size(); ++index) {
    all += files_[index].size;
    if (first_ + index < file) before += files_[index].size;
  }
  return static_cast<double>(before) / static_cast<double>(std::max<uint64_t>(all, 1));
}

std::vector<CheckpointPlace> LedgerFiles::index() const {
  std::vector<CheckpointPlace> places;
  for (auto count = static_cast<uint32_t>(files_.size()); count != 0; --count) {
    const File& file = files_[count - 1];
    const uint32_t number = first_ + count - 1;
    uint64_t offset = file.has_segments() ? offset_in(file.index_word) : 0;
    // The newest checkpoint may have been cut off.
    if (offset != 0 && !file.whole_checkpoint(offset)) offset = number != 0 ? file_header_bytes : 0;
    while (const auto header = offset != 0 ? file.whole_checkpoint(offset) : std::nullopt) {
      const bool is_in_order = places.empty() || header->seq <= places.back().seq;
      if (header->previous >= offset || header->file != number || !is_in_order)
        throw_damaged("the index is out of order");
      places.push_back(header->place(offset));
      offset = header->previous;
    }
  }
  std::ranges::reverse(places);
  return places;
}

CheckpointHeader LedgerFiles::header(uint32_t file, uint64_t offset) const {
  const auto header = at(file).whole_checkpoint(offset);
  if (!header) throw_damaged("a checkpoint that is referred to is not there");
  return *header;
}

std::string LedgerFiles::body(uint32_t file, uint64_t offset) const {
  std::string bytes(header(file, offset).body_bytes, '\0');
  bytes.resize(input(file, offset + sizeof(CheckpointHeader))->read(bytes.data(), bytes.size()));
  return bytes;
}

}  // namespace tinyprof::ledger::packed
