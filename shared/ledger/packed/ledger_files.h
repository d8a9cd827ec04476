// The files of one packed ledger, held open so that a recorder that drops them meanwhile disturbs nothing.
#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "shared/base/fd.h"
#include "shared/ledger/io/input.h"
#include "shared/ledger/packed/checkpoints.h"

namespace tinyprof::ledger::packed {

// Calls throw Error. Each file ends where it ended when it was opened or refreshed.
class LedgerFiles {
 public:
  explicit LedgerFiles(std::filesystem::path path);

  [[nodiscard]] uint32_t first() const { return first_; }
  [[nodiscard]] uint32_t last() const { return first_ + static_cast<uint32_t>(files_.size()) - 1; }
  [[nodiscard]] std::unique_ptr<Input> input(uint32_t file, uint64_t offset) const;
  [[nodiscard]] const std::string& name(uint32_t file) const { return at(file).name; }
  [[nodiscard]] bool has_bytes(uint32_t file, uint64_t count) const { return count <= at(file).size; }
  // The share of all bytes that lies before this place.
  [[nodiscard]] double share_before(uint32_t file, uint64_t offset) const;

  [[nodiscard]] std::vector<CheckpointPlace> index() const;
  // Of a checkpoint that is whole.
  [[nodiscard]] CheckpointHeader header(uint32_t file, uint64_t offset) const;
  [[nodiscard]] std::string body(uint32_t file, uint64_t offset) const;

  // Closes the files before `current`, and takes in what has been written. False if the next file has been dropped.
  bool refresh(uint32_t current);

 private:
  struct File {
    std::string name;
    std::shared_ptr<Fd> fd;
    uint64_t size = 0;
    uint64_t inode = 0;
    uint64_t index_word = 0;

    // None if there is no such file.
    static std::optional<File> open(const std::string& name);
    void measure();
    template <class Plain>
    [[nodiscard]] std::optional<Plain> read_at(uint64_t offset) const;
    [[nodiscard]] bool has_segments() const;
    [[nodiscard]] uint32_t number() const;
    [[nodiscard]] std::optional<CheckpointHeader> whole_checkpoint(uint64_t offset) const;
  };

  void open_later_files();
  [[nodiscard]] const File& at(uint32_t file) const { return files_.at(file - first_); }

  std::filesystem::path path_;
  uint32_t first_ = 0;
  std::deque<File> files_;
};

}  // namespace tinyprof::ledger::packed
