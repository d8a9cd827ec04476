#include "shared/ledger/files/executable_copy.h"

#include "shared/base/error.h"
#include "shared/ledger/files/open.h"

namespace tinyprof::ledger {
namespace {

// Ends the reading as soon as the digest is known.
struct DigestFinder final : Sink {
  void executable(const Digest& sha256) override { throw Digest(sha256); }  // NOLINT(hicpp-exception-baseclass)
  void coverage(const Coverage& /*coverage*/) override {}
  void stack(const Stack& /*stack*/, const FrameTree& /*tree*/) override {}
  void events(std::span<const Event> /*events*/) override {}
};

}  // namespace

std::filesystem::path executable_copy_of(const std::filesystem::path& ledger) { return ledger.native() + ".exe"; }

bool owns_executable_copy(const std::filesystem::path& ledger) {
  std::error_code missing;
  if (!is_regular_file(ledger, missing) || !is_regular_file(executable_copy_of(ledger), missing)) return false;
  try {
    const Digest actual = digest_of_file(executable_copy_of(ledger));
    try {
      DigestFinder finder;
      open_reader(ledger)->read(finder);
    } catch (const Digest& recorded) {
      return recorded == actual;
    }
  } catch (const Error&) {
    return false;
  }
  return false;
}

}  // namespace tinyprof::ledger
