#include "analyzer/exports/html/sources.h"

#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include <algorithm>
#include <map>

#include "analyzer/exports/html/limits.h"
#include "shared/base/file.h"

namespace tinyprof::analyzer::html {
namespace {

namespace fs = std::filesystem;

constexpr uint32_t lines_around = 4;
constexpr size_t max_source_line_bytes = 200;
constexpr uint64_t max_file_bytes = 64 << 20;

// The name of an ordinary file within the folder, once links are followed. Otherwise empty.
std::string name_within(const fs::path& folder, const fs::path& file) {
  std::error_code missing;
  const fs::path name = fs::canonical(file, missing).lexically_relative(folder);
  return name.empty() || *name.begin() == ".." || !is_regular_file(file, missing) ? "" : name.string();
}

}  // namespace

SourceFolders::SourceFolders(const std::vector<std::string>& folders) {
  for (const std::string& folder : folders) {
    std::error_code missing;
    if (!fs::is_directory(folder, missing))
      throw Error("InvalidArgument", "--source takes a folder, and this is none", folder);
    folders_.push_back(fs::canonical(folder));
  }
}

// The program may have been built elsewhere, so the longest end of the recorded path that a folder has will do. A
// library's malloc.c or util.h is hardly the project's file of that name, though.
std::optional<SourceFolders::Match> SourceFolders::find(const fs::path& recorded, bool is_library) const {
  const fs::path relative = recorded.lexically_normal().relative_path();
  const std::vector<fs::path> parts(relative.begin(), relative.end());
  for (const fs::path& folder : folders_) {
    if (std::string name = recorded.is_absolute() ? name_within(folder, recorded) : ""; !name.empty())
      return Match{folder / name, name, SIZE_MAX};
  }
  for (size_t count = parts.size(); count > (is_library ? 1 : 0); --count) {
    for (const fs::path& folder : folders_) {
      fs::path file = folder;
      for (const fs::path& part : std::span(parts).last(count)) file /= part;
      if (std::string name = name_within(folder, file); !name.empty()) return Match{folder / name, name, count};
    }
  }
  return std::nullopt;
}

void SourceFolders::add_excerpts(const FrameList& frames, const std::set<uint32_t>& sites, PageData& page) const {
  if (folders_.empty()) return;
  std::map<fs::path, std::vector<uint32_t>> by_file;  // As it was recorded.
  for (const uint32_t site : sites) {
    if (frames.place(site).line != 0) by_file[fs::path(frames.place(site).file).lexically_normal()].push_back(site);
  }
  // Of two recorded files that lead to one file here, at most one is right.
  struct Claim {
    Match match;
    std::vector<uint32_t> sites;
  };
  std::map<fs::path, Claim> claims;
  for (const auto& [recorded, its_sites] : by_file) {
    const std::optional<Match> match = find(recorded, frames.is_library(its_sites.front()));
    if (!match) continue;
    Claim& claim = claims[match->file];
    if (match->parts > claim.match.parts) {
      claim = {*match, its_sites};
    } else if (match->parts == SIZE_MAX) {
      claim.sites.insert(claim.sites.end(), its_sites.begin(), its_sites.end());
    } else if (match->parts == claim.match.parts) {
      claim.sites.clear();
      page.left_out.push_back(
          fmt::format("The lines of {}: several recorded files have that name.", shown(match->name)));
    }
  }

  size_t bytes = 0;
  for (const auto& [file, claim] : claims) {
    std::vector<std::string> lines;
    try {
      lines = absl::StrSplit(read_text_file(file, max_file_bytes), '\n');
    } catch (const Error& error) {
      page.left_out.push_back(fmt::format("The lines of {}: {}.", shown(claim.match.name), shown(error.cause())));
      continue;
    }
    if (lines.back().empty()) lines.pop_back();
    for (const uint32_t site : claim.sites) {
      const uint32_t line = frames.place(site).line;
      if (line > lines.size()) continue;
      if (bytes > sources_bytes) {
        page.left_out.push_back(fmt::format("Source lines from {} on, for want of room.", shown(claim.match.name)));
        return;
      }
      SourceExcerpt& excerpt = page.sources.emplace_back(
          SourceExcerpt{site, shown(claim.match.name), std::max(line, lines_around + 1) - lines_around, {}});
      bytes += sizeof excerpt + excerpt.path.size();
      for (size_t number = excerpt.first_line; number <= std::min<size_t>(line + lines_around, lines.size()); ++number)
        bytes +=
            excerpt.lines
                .emplace_back(shown(absl::StrReplaceAll(lines[number - 1], {{"\t", "    "}}), max_source_line_bytes))
                .size();
    }
  }
  if (!page.sources.empty()) return;
  const char* none = "no site's file and line is in the folder of --source, so the page has no source lines";
  fmt::print(stderr, "tinyprof-analyze: {}\n", none);
  page.left_out.push_back(fmt::format("Source: {}.", none));
}

}  // namespace tinyprof::analyzer::html
