// The source lines around a page's sites, from the folders of --source and from nowhere else.
#pragma once

#include <filesystem>
#include <optional>
#include <set>
#include <vector>

#include "analyzer/exports/html/frame_list.h"

namespace tinyprof::analyzer::html {

class SourceFolders {
 public:
  // Throws Error for one that is no folder.
  explicit SourceFolders(const std::vector<std::string>& folders);

  // Does nothing if there is no folder.
  void add_excerpts(const FrameList& frames, const std::set<uint32_t>& sites, PageData& page) const;

 private:
  struct Match {
    std::filesystem::path file;
    std::string name;  // Within its folder.
    size_t parts = 0;  // How many of the recorded path's last parts it has.
  };

  [[nodiscard]] std::optional<Match> find(const std::filesystem::path& recorded, bool is_library) const;

  std::vector<std::filesystem::path> folders_;
};

}  // namespace tinyprof::analyzer::html
