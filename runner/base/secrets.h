// Keeps passwords and tokens out of a recording. They are recognised by the names of their flags and variables.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace tinyprof::runner {

class Secrets {
 public:
  static constexpr std::string_view mask = "***";

  // Each entry is NAME=VALUE. The values of secrets are remembered, since a script may hand them on under any name.
  void learn(std::span<const std::string> environment);

  // The value of a variable.
  [[nodiscard]] std::string masked(std::string_view name, const std::string& value);
  // A command's arguments. Masks NAME=VALUE and `--flag VALUE`, also inside a shell's script; the password of a URL;
  // and every value that was found to be secret before.
  [[nodiscard]] std::vector<std::string> masked(std::vector<std::string> argv);

 private:
  std::string hide(std::string_view value);
  [[nodiscard]] std::string without_named_values(std::string_view text, bool is_script);
  [[nodiscard]] std::string without_url_passwords(std::string text);
  [[nodiscard]] std::string without_known_values(std::string text) const;

  std::vector<std::string> values_;  // The longest first.
};

}  // namespace tinyprof::runner
