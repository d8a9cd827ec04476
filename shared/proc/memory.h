// The kernel's account of a process's memory: status, smaps_rollup and smaps. Sizes are in KiB, as the kernel's are.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "shared/base/mapping_kind.h"

namespace tinyprof::proc {

// Counters that the kernel keeps ready, so reading them costs the process nothing.
struct Status {
  uint64_t size = 0;
  uint64_t rss = 0;
  uint64_t peak_rss = 0;
  uint64_t rss_anon = 0;
  uint64_t rss_file = 0;
  uint64_t rss_shmem = 0;
  uint64_t page_tables = 0;
  uint64_t swap = 0;
  uint64_t hugetlb = 0;  // Not a part of RSS.
  uint64_t threads = 0;
};

// Counters for which the kernel walks the page tables.
struct Pages {
  uint64_t size = 0;  // Not in the rollup.
  uint64_t rss = 0;
  uint64_t pss = 0;
  uint64_t pss_anon = 0;  // These three are only in the rollup.
  uint64_t pss_file = 0;
  uint64_t pss_shmem = 0;
  uint64_t anonymous = 0;
  uint64_t anon_huge_pages = 0;
  uint64_t lazy_free = 0;
  uint64_t private_clean = 0;
  uint64_t private_dirty = 0;
  uint64_t shared_clean = 0;
  uint64_t shared_dirty = 0;
  uint64_t swap = 0;
  uint64_t swap_pss = 0;
};

struct Mapping {
  uint64_t start = 0;
  uint64_t end = 0;
  std::string permissions;  // "rw-p"
  uint64_t offset = 0;
  uint64_t inode = 0;
  std::string path;  // Or "[heap]" and the like, or empty. Without " (deleted)".
  Pages pages;
};

MappingKind kind_of_mapping(std::string_view path, std::string_view program);

Status parse_status(std::string_view text);
// Also reads the text of `maps`, which has no counters.
std::vector<Mapping> parse_smaps(std::string_view text);

// None if the process has gone or may not be read.
std::optional<Status> read_status(pid_t pid);
std::optional<std::vector<Mapping>> read_maps(pid_t pid);
std::optional<Pages> read_rollup(pid_t pid);
std::optional<std::vector<Mapping>> read_smaps(pid_t pid);

// RSS alone, at a third of the cost of read_status. 0 if the process has ended.
uint64_t resident_bytes(pid_t pid);

// As a child of vfork does with its parent. False if the kernel will not say.
bool share_address_space(pid_t one, pid_t other);

}  // namespace tinyprof::proc
