#include "analyzer/recording/side_folder.h"

#include <fmt/core.h>

#include "shared/base/text.h"
#include "shared/base/units.h"

namespace tinyprof::analyzer {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view side_folder_ending = ".d";

}  // namespace

fs::path side_folder_of(const fs::path& file) { return file.string().append(side_folder_ending); }

fs::path ledger_beside(const fs::path& folder) {
  fs::path file = (folder / "").parent_path();
  if (file.extension() != side_folder_ending) return {};
  file.replace_extension();
  std::error_code ignored;
  return fs::is_regular_file(file, ignored) ? file.lexically_normal() : fs::path();
}

std::string rest_of_run(const Recording& recording) {
  if (!recording.lone_ledger || !recording.receipt || recording.receipt->processes.size() <= 1) return {};
  return fmt::format("This is one of the run's {} process images. For all of them, name {}",
                     format_count(recording.receipt->processes.size()),
                     shell_quote(side_folder_of(recording.path).string()));
}

}  // namespace tinyprof::analyzer
