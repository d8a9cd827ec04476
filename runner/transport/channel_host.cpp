#include "runner/transport/channel_host.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/shm.h>

#include <array>
#include <bit>
#include <fstream>

#include "runner/base/channel_mapping.h"
#include "runner/base/own_filters.h"
#include "shared/base/error.h"
#include "shared/base/file.h"
#include "shared/proc/namespaces.h"
#include "shared/proc/process.h"

namespace tinyprof::runner {
namespace {

using arch::raw_syscall;
using protocol::Control;

uint64_t random_word() {
  uint64_t word = 0;
  if (getrandom(&word, sizeof word, 0) != sizeof word) throw_errno("ChannelUnavailable", "cannot get random bytes");
  return word;
}

bool kernel_trusts_tsc() {
  std::string source;
  std::ifstream("/sys/devices/system/clocksource/clocksource0/current_clocksource") >> source;
  return source == "tsc";
}

// Under a limit on address space, most of it is left for the collector's tables.
uint32_t most_slots() {
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  return static_cast<uint32_t>(std::min<uint64_t>(protocol::max_slots, limit.rlim_cur / 4 / protocol::slot_bytes));
}

protocol::Session first_session() {
  protocol::Session session;
  session.pid = proc::listed_as(getpid());
  session.socket_id = random_word();
  session.key = random_word();
  session.cookie = random_word();
  probe_own_filters(session);
  return session;
}

constexpr int refusal_pipe_bytes = 4096;

}  // namespace

std::filesystem::path installed_agent() {
  return proc::own_executable().parent_path().parent_path() / "lib/tinyprof/libtinyprof.so";
}

ChannelHost::ChannelHost(protocol::Settings settings)
    : settings_(settings), session_(first_session()), socket_(session_) {
  settings_.cookie = session_.cookie;
  settings_.synchronized_tsc = kernel_trusts_tsc();
  if (settings_.sample_seed == 0) settings_.sample_seed = random_word();
  set_agent_path();
  for (settings_.slots = most_slots(); !map_memory(); settings_.slots /= 2) {
    if (settings_.slots <= 1) throw_errno("ChannelUnavailable", "cannot get memory to share with the program");
  }
  madvise(control_, protocol::slot_offset(settings_.slots), MADV_DONTDUMP);
  control_->settings = settings_;
  open_refusal_pipe();
}

ChannelHost::~ChannelHost() {
  set_channel_segment(std::nullopt);
  munmap(control_, protocol::slot_offset(settings_.slots));
}

// The memory is sparse and unnamed, so it is freed when its last user exits.
bool ChannelHost::map_memory() {
  const uint64_t bytes = protocol::slot_offset(settings_.slots);
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  void* address = MAP_FAILED;
  if (bytes <= file_size.rlim_cur) {
    memory_ = Fd(memfd_create(protocol::memory_name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!memory_ || ftruncate(memory_.get(), static_cast<off_t>(bytes)) != 0) return false;
    fcntl(memory_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
    address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, memory_.get(), 0);
    session_.fd = memory_.get();
  } else {
    // `ulimit -f` counts a memfd as a file, and a System V segment as none.
    const int segment = shmget(IPC_PRIVATE, bytes, SHM_NORESERVE | 0600);
    if (segment < 0) return false;
    address = shmat(segment, nullptr, 0);
    shmctl(segment, IPC_RMID, nullptr);
    session_.segment = segment + uint64_t{1};
    set_channel_segment(segment);
  }
  control_ = static_cast<Control*>(address);
  return address != MAP_FAILED;
}

// With no writer left, a read of the pipe never blocks.
void ChannelHost::open_refusal_pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC | O_NONBLOCK) != 0) throw_errno("ChannelUnavailable", "cannot make a pipe");
  refusal_pipe_ = Fd(ends[0]);
  write_all(Fd(ends[1]).get(), std::string(refusal_pipe_bytes, '\0'), "a pipe");
  session_.refusal_pipe = refusal_pipe_.get();
}

uint32_t ChannelHost::refusals(protocol::Refusal why) const {
  if (owner_ == 0) return 0;
  if (why != protocol::Refusal::unknown_filter) return control_->refused[static_cast<unsigned>(why)].load();
  int left = refusal_pipe_bytes;
  ioctl(refusal_pipe_.get(), FIONREAD, &left);
  return refusal_pipe_bytes - left;
}

void ChannelHost::set_agent_path() {
  std::string path = installed_agent();
  agent_ = Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!agent_) throw_errno("AgentNotFound", "cannot open the agent, which is installed beside tinyprof-run", path);
  settings_.agent_bytes = lseek(agent_.get(), 0, SEEK_END);
  // LD_PRELOAD splits at the first two, and expands the third.
  if (path.find_first_of(" :$") != std::string::npos || path.size() >= sizeof settings_.agent_path) {
    path = proc::path_of(static_cast<pid_t>(session_.pid), fmt::format("fd/{}", agent_.get()));
  }
  path.copy(settings_.agent_path, path.size());
}

// The kernel is told that this thread holds one robust futex, the control block's.
void ChannelHost::open() {
  owner_ = gettid();
  size_t size = 0;
  raw_syscall(SYS_get_robust_list, 0, &libc_robust_head_, &size);
  robust_entry_.next = &robust_head_.list;
  robust_head_ = {{&robust_entry_},
                  reinterpret_cast<intptr_t>(&control_->collector) - reinterpret_cast<intptr_t>(&robust_entry_),
                  nullptr};
  raw_syscall(SYS_set_robust_list, &robust_head_, sizeof robust_head_);
  control_->collector.store(owner_);
}

void ChannelHost::close() {
  owner_ = 0;
  control_->collector.store(0);
  socket_.close();
  raw_syscall(SYS_set_robust_list, libc_robust_head_, sizeof robust_head_);
}

bool ChannelHost::overwritten() const {
  return owner_ != 0 && (control_->collector.load() != owner_ || control_->settings.cookie != settings_.cookie);
}

std::vector<uint32_t> ChannelHost::take_offers() {
  std::vector<uint32_t> slots;
  if (const uint32_t offers = control_->offers.load(); std::exchange(offers_seen_, offers) == offers) return slots;
  // Repeats until a pass finds nothing new. Otherwise an offer in a word that the scan has passed could be missed,
  // while a later offer that depends on it is taken.
  std::array<uint64_t, protocol::max_slots / 64> taken{};
  for (size_t before = ~size_t{0}; before != slots.size();) {
    before = slots.size();
    const uint32_t used = std::min(control_->slots_used.load(), settings_.slots);
    for (uint32_t first = 0; first < used; first += 64) {
      if (control_->offered[first / 64].load() == 0) continue;
      const uint64_t offered = control_->offered[first / 64].exchange(0);
      const uint64_t known = std::exchange(taken[first / 64], taken[first / 64] | offered);
      for (uint64_t fresh = offered & ~known; fresh != 0; fresh &= fresh - 1) {
        if (const uint32_t slot = first + std::countr_zero(fresh); slot < settings_.slots) slots.push_back(slot);
      }
    }
  }
  return slots;
}

protocol::RingHeader* ChannelHost::ring(uint32_t slot, uint32_t part) const {
  return reinterpret_cast<protocol::RingHeader*>(reinterpret_cast<char*>(control_) + protocol::slot_offset(slot) +
                                                 part * protocol::min_ring_bytes);
}

void ChannelHost::free_slot(uint32_t slot) {
  // The next user needs empty headers. Where the kernel will not free the pages, they stay until the recording ends.
  if (madvise(ring(slot), protocol::slot_bytes, MADV_REMOVE) != 0) {
    for (uint32_t part = 0; part < protocol::rings_in_divided_slot; ++part)
      new (ring(slot, part)) protocol::RingHeader();
  }
  control_->claimed[slot / 64] &= ~(1ULL << slot % 64);
}

}  // namespace tinyprof::runner
