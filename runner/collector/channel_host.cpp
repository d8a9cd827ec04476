#include "runner/collector/channel_host.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/shm.h>

#include <filesystem>
#include <fstream>

#include "shared/support/error.h"

namespace tinyprof::runner {
namespace {

using channel::Control;
using channel::SlotState;
using channel::sys;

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
  return std::min<uint64_t>(channel::max_slots, limit.rlim_cur / 4 / channel::slot_bytes);
}

}  // namespace

std::filesystem::path installed_agent() {
  return std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/tinyprof/libtinyprof.so";
}

ChannelHost::ChannelHost(channel::Settings settings, int memory)
    : settings_(settings), door_(random_word(), random_word()) {
  channel::Session session{.door = door_.name(), .key = door_.key(), .proof = random_word()};
  settings_.proof = session.proof;
  settings_.synchronized_tsc = kernel_trusts_tsc();
  if (settings_.sample_seed == 0) settings_.sample_seed = random_word();
  set_agent_path();
  for (settings_.slots = most_slots(); !map_memory(session, memory); settings_.slots /= 2) {
    if (settings_.slots <= 1) throw_errno("ChannelUnavailable", "cannot get memory to share with the program");
  }
  madvise(control_, channel::slot_offset(settings_.slots), MADV_DONTDUMP);
  control_->settings = settings_;
  adopted_.resize(settings_.slots);
  session_entry_ = fmt::format("{}{:x}:{:x}:{:x}:{:x}:{:x}", channel::session_variable, session.pid, session.fd,
                               session.door, session.key, session.proof);
}

ChannelHost::~ChannelHost() { munmap(control_, channel::slot_offset(settings_.slots)); }

// The memory is sparse, has no name, and goes when its last user does.
bool ChannelHost::map_memory(channel::Session& session, int given) {
  const uint64_t bytes = channel::slot_offset(settings_.slots);
  rlimit file_size{};
  getrlimit(RLIMIT_FSIZE, &file_size);
  void* address = MAP_FAILED;
  if (bytes <= file_size.rlim_cur) {
    memory_ = Fd(given >= 0 ? fcntl(given, F_DUPFD_CLOEXEC, 0)
                            : memfd_create(channel::memory_name, MFD_CLOEXEC | MFD_ALLOW_SEALING));
    if (!memory_ || ftruncate(memory_.get(), static_cast<off_t>(bytes)) != 0) return false;
    fcntl(memory_.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL);
    address = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_NORESERVE, memory_.get(), 0);
    session.pid = getpid();
    session.fd = memory_.get();
  } else if (given >= 0) {
    errno = EFBIG;
  } else {
    // `ulimit -f` counts a memfd as a file, and a System V segment as none.
    const int segment = shmget(IPC_PRIVATE, bytes, SHM_NORESERVE | 0600);
    if (segment < 0) return false;
    address = shmat(segment, nullptr, 0);
    shmctl(segment, IPC_RMID, nullptr);
    session.pid = 0;
    session.fd = segment;
  }
  control_ = static_cast<Control*>(address);
  return address != MAP_FAILED;
}

void ChannelHost::set_agent_path() {
  std::string path = installed_agent();
  agent_ = Fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (!agent_) throw_errno("AgentNotFound", "cannot open the agent, which is installed beside tinyprof-run", path);
  // LD_PRELOAD splits at the first two, and expands the third.
  if (path.find_first_of(" :$") != std::string::npos || path.size() >= sizeof settings_.agent_path) {
    path = fmt::format("/proc/{}/fd/{}", getpid(), agent_.get());
  }
  path.copy(settings_.agent_path, path.size());
}

// The kernel is told that this thread holds one robust futex, the control block's.
void ChannelHost::open() {
  owner_ = gettid();
  size_t size = 0;
  sys(SYS_get_robust_list, 0, &libc_robust_head_, &size);
  robust_entry_.next = &robust_head_.list;
  robust_head_ = {{&robust_entry_},
                  reinterpret_cast<intptr_t>(&control_->collector) - reinterpret_cast<intptr_t>(&robust_entry_),
                  nullptr};
  sys(SYS_set_robust_list, &robust_head_, sizeof robust_head_);
  control_->collector.store(owner_);
}

void ChannelHost::close() {
  owner_ = 0;
  control_->collector.store(0);
  sys(SYS_set_robust_list, libc_robust_head_, sizeof robust_head_);
}

bool ChannelHost::overwritten() const {
  return owner_ != 0 && (control_->collector.load() != owner_ || control_->settings.proof != settings_.proof);
}

std::vector<uint32_t> ChannelHost::adopt_slots() {
  std::vector<uint32_t> slots;
  const uint32_t offered = control_->rings_offered.load();
  if (offered == rings_seen_) return slots;
  rings_seen_ = offered;
  for (size_t before = ~size_t{0}; before != slots.size();) {
    before = slots.size();
    const uint32_t used = std::min(control_->slots_used.load(), settings_.slots);
    for (uint32_t slot = 0; slot < used; ++slot) {
      if (control_->states[slot].load(std::memory_order_acquire) != SlotState::ready || adopted_[slot]) continue;
      control_->states[slot].store(SlotState::adopted);
      adopted_[slot] = true;
      slots.push_back(slot);
    }
  }
  return slots;
}

channel::RingHeader* ChannelHost::ring(uint32_t slot) const {
  return reinterpret_cast<channel::RingHeader*>(reinterpret_cast<char*>(control_) + channel::slot_offset(slot));
}

void ChannelHost::free_slot(uint32_t slot) {
  if (madvise(ring(slot), channel::slot_bytes, MADV_REMOVE) != 0) return;  // The next user needs it empty.
  adopted_[slot] = false;
  control_->states[slot].store(SlotState::free);
}

}  // namespace tinyprof::runner
