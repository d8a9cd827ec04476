// What a program tells of its start-up in its output, and what is expected of it.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runner/plan/options.h"
#include "runner/rounds/line_pattern.h"
#include "runner/rounds/output_reader.h"

namespace tinyprof::runner {

struct Milestone {
  std::string payload;               // A JSON object. The last that came under this name.
  std::optional<double> elapsed_ms;  // The program's own figure; for the end of start-up, failing that, the runner's.
  double observed_ms = 0;            // When the runner read it, from just before the exec.
};

class Milestones {
 public:
  // Throws Error if the pattern of --ready-line is malformed.
  explicit Milestones(const RoundsOptions& options);

  std::function<void(const std::string& name)> on_first;

  // Returns whether the line was a JSON milestone. Throws Error if there are too many names.
  bool read(const OutputLine& line, double now_ms);

  // True from the start if the options name no end of start-up.
  [[nodiscard]] bool ready() const { return ready_name_.empty() || all_.contains(ready_name_); }
  [[nodiscard]] const std::string& ready_name() const { return ready_name_; }
  // For messages: what was awaited, and what came instead.
  [[nodiscard]] std::string awaited() const;
  [[nodiscard]] std::vector<std::string> unmet_expectations() const;
  [[nodiscard]] bool warm_cache_hit() const;
  [[nodiscard]] const std::map<std::string, Milestone>& all() const { return all_; }

 private:
  struct Prefix {
    std::string text;
    std::string name_start;
  };

  bool read_json(std::string_view line, const Prefix& prefix, double now_ms);
  void add(const std::string& name, Milestone milestone);

  const RoundsOptions& options_;
  std::vector<Prefix> prefixes_;
  std::unique_ptr<LinePattern> pattern_;
  std::string ready_name_;
  std::map<std::string, Milestone> all_;
};

}  // namespace tinyprof::runner
