#include "runner/resident/fork_sharing.h"

#include <algorithm>

#include "shared/arch/arch.h"
#include "shared/freestanding/saturating.h"

namespace tinyprof::runner {

constexpr uint64_t least_notable_copy = 512 << 10;
constexpr uint64_t max_backoff = 1 << 20;

void ForkSharing::polled(uint64_t anonymous, uint64_t faults) {
  if (!first_anonymous_) first_anonymous_ = anonymous;
  anonymous_ = anonymous;
  // The faults that made RSS grow were not copies.
  const uint64_t most = std::max(most_copied_, excess(faults * arch::page_size, excess(anonymous, *first_anonymous_)));
  copying_ = most > most_copied_ + least_notable_copy;
  most_copied_ = most;
}

void ForkSharing::measured(uint64_t shared_anonymous) {
  if (is_due()) {
    const uint64_t copied = excess(shared_.value_or(anonymous_), shared_anonymous);
    backoff_ = copied < (most_copied_ - most_copied_when_measured_) / 4 ? std::min(2 * backoff_, max_backoff) : 1;
  }
  shared_ = shared_anonymous;
  most_copied_when_measured_ = most_copied_;
}

bool ForkSharing::is_due() const {
  if (shared_.value_or(anonymous_) < least_notable_copy) return false;
  const uint64_t step = std::max(least_notable_copy, anonymous_ / (copying_ ? 8 : 64));
  return (most_copied_ - most_copied_when_measured_) / backoff_ >= step;
}

bool ForkSharing::may_have_copied() const { return most_copied_ >= std::max(least_notable_copy, anonymous_ / 64); }

}  // namespace tinyprof::runner
