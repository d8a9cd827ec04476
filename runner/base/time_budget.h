// Limits the processor time of one kind of work to a share of the elapsed time.
#pragma once

#include <cstdint>
#include <ctime>

namespace tinyprof::runner {

inline uint64_t thread_time_ns() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return time.tv_sec * 1'000'000'000ULL + time.tv_nsec;
}

// The work may take 1/`parts` of the time.
class TimeBudget {
 public:
  // Charges the thread's processor time while it lives, rather than wall time, so that a busy machine does not use up
  // the budget.
  class Use {
   public:
    explicit Use(TimeBudget& budget) : budget_(budget) {}
    Use(const Use&) = delete;
    ~Use() { budget_.charge(thread_time_ns() - start_); }

   private:
    TimeBudget& budget_;
    uint64_t start_ = thread_time_ns();
  };

  explicit TimeBudget(uint64_t parts) : parts_(parts) {}
  // Whether there is time to do again what was done last. `sharers` images divide the time among them.
  [[nodiscard]] bool allows(uint64_t age, uint64_t sharers = 1) const {
    return spent_ + last_ <= age / parts_ / sharers;
  }
  [[nodiscard]] uint64_t spent() const { return spent_; }
  void charge(uint64_t time) { spent_ += last_ = time; }

 private:
  uint64_t parts_;
  uint64_t spent_ = 0;
  uint64_t last_ = 0;
};

}  // namespace tinyprof::runner
