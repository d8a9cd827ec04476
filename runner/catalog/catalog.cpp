#include "runner/catalog/catalog.h"

#include <fmt/format.h>
#include <toml++/toml.h>

#include <algorithm>
#include <functional>
#include <sstream>

#include "shared/base/error.h"
#include "shared/base/file.h"
#include "shared/base/spelling.h"
#include "shared/base/units.h"

namespace tinyprof::runner {
namespace {

namespace fs = std::filesystem;

constexpr const char* default_file = "tinyprof.toml";
constexpr uint64_t max_catalog_bytes = 4 << 20;
constexpr size_t max_key_parts = 32;

[[noreturn]] void refuse(const toml::source_region& where, const std::string& cause) {
  throw Error("InvalidCatalog", cause, fmt::format("{}:{}", where.path ? *where.path : "", where.begin.line));
}

// A value, with its key for messages.
struct Setting {
  std::string key;
  const toml::node& node;

  void require(bool holds, std::string_view what) const {
    if (!holds) refuse(node.source(), fmt::format("{} must be {}", key, what));
  }

  [[nodiscard]] const toml::table& table() const {
    require(node.is_table(), "a table");
    return *node.as_table();
  }

  [[nodiscard]] bool flag() const {
    require(node.is_boolean(), "true or false, without quotes");
    return node.as_boolean()->get();
  }

  [[nodiscard]] std::string text() const {
    require(node.is_string(), "text in quotes");
    require(node.as_string()->get().find('\0') == std::string::npos, "text with no NUL in it");
    return node.as_string()->get();
  }

  [[nodiscard]] std::string name() const {
    require(!text().empty(), "more than empty text");
    return text();
  }

  // A fraction is refused, since 1.10 and 1.1 are one number but two arguments.
  [[nodiscard]] std::string word() const {
    if (node.is_integer()) return std::to_string(node.as_integer()->get());
    if (node.is_boolean()) return flag() ? "true" : "false";
    return text();
  }

  [[nodiscard]] std::vector<Setting> list() const {
    require(node.is_array(), R"(a list, as in ["one", "two"])");
    std::vector<Setting> elements;
    for (const toml::node& element : *node.as_array()) elements.push_back({"each element of " + key, element});
    return elements;
  }

  [[nodiscard]] Words words() const {
    Words words;
    for (const Setting& element : list()) words.push_back(element.word());
    return words;
  }

  template <class Enum>
  [[nodiscard]] Enum one_of() const {
    if (const auto named = from_name<Enum>(text())) return *named;
    const Words choices(names<Enum>.begin(), names<Enum>.end());
    refuse(node.source(), fmt::format("there is no {} '{}'; the nearest is '{}' (of {})", key, text(),
                                      nearest_name(text(), choices), fmt::join(choices, ", ")));
  }

  [[nodiscard]] Duration duration() const {
    require(node.is_string(), R"(a time with its unit, in quotes, as in "30s")");
    Duration time{};
    try {
      time = parse_duration(text());
    } catch (const Error& error) {
      refuse(node.source(), key + ": " + error.cause());
    }
    require(time > Duration::zero(), "above 0");
    return time;
  }

  // A list of arguments, or a line of text. Only a line that needs a shell gets one.
  [[nodiscard]] Words command() const {
    Words argv;
    if (!node.is_string()) {
      argv = words();
    } else if (const std::string line = text();
               line.find_first_of("|&;<>()$`\\\"'*?[#~\n") != std::string::npos || line.find('=') < line.find(' ')) {
      argv = {"/bin/sh", "-c", line.substr(0, line.find_last_not_of(" \t\n") + 1), "sh"};
    } else {
      std::istringstream stream(line);
      for (std::string word; stream >> word;) argv.push_back(word);
    }
    require(!argv.empty() && !argv[0].empty(), "a program and its arguments");
    return argv;
  }
};

using Value = const Setting&;
using Readers = std::map<std::string, std::function<void(Value)>>;

void read_keys(const toml::table& table, const std::string& title, const Readers& readers) {
  for (const auto& [key, node] : table) {
    const std::string name(key.str());
    if (const auto reader = readers.find(name); reader != readers.end()) {
      reader->second({name, node});
      continue;
    }
    Words known;
    for (const auto& reader : readers) known.push_back(reader.first);
    refuse(key.source(),
           fmt::format("{} has no key '{}'; the nearest is '{}'", title, name, nearest_name(name, known)));
  }
}

BuildSettings read_build(Value section) {
  BuildSettings build;
  Readers modes;
  for (const BuildMode mode : enumerators<BuildMode>()) {
    modes[std::string(name_of(mode))] = [&, mode](Value value) { build.modes[mode] = value.words(); };
  }
  read_keys(section.table(), "[build]",
            {{"builder", [&](Value value) { build.builder = value.one_of<Builder>(); }},
             {"scope", [&](Value value) { build.scope = value.one_of<WorkloadScope>(); }},
             {"mode", [&](Value value) { build.mode = value.one_of<BuildMode>(); }},
             {"modes", [&](Value value) { read_keys(value.table(), "[build.modes]", modes); }},
             {"flags", [&](Value value) { build.flags = value.words(); }},
             {"options", [&](Value value) { build.options = value.words(); }},
             {"root_options", [&](Value value) { build.root_options = value.words(); }},
             {"binary_step", [&](Value value) { build.binary_step = value.name(); }},
             {"directory", [&](Value value) { build.directory = value.name(); }}});
  return build;
}

Binary read_binary(Value setting) {
  Binary binary;
  if (setting.node.is_table()) {
    read_keys(setting.table(), "a binary",
              {{"path", [&](Value value) { binary.path = value.name(); }},
               {"step", [&](Value value) { binary.step = value.name(); }},
               {"cwd", [&](Value value) { binary.cwd = value.name(); }},
               {"args", [&](Value value) { binary.args = value.words(); }}});
  } else {
    binary.path = setting.name();
  }
  setting.require(!binary.path.empty(), "a path, or a table with one");
  return binary;
}

void read_environment(const toml::node* set, const toml::node* unset, std::vector<EnvironmentChange>& changes) {
  const auto add = [&](const toml::node& node, const std::string& name, std::optional<std::string> value) {
    if (!is_variable_name(name)) refuse(node.source(), "'" + name + "' is not the name of a variable");
    changes.push_back({name, std::move(value)});
  };
  const toml::table none;
  const toml::table& values = set == nullptr ? none : Setting{"env", *set}.table();
  for (const auto& [key, node] : values) {
    const Setting value{std::string(key.str()), node};
    add(node, value.key, value.word());
  }
  if (unset == nullptr) return;
  for (Value name : Setting{"unset", *unset}.list()) {
    if (values.contains(name.text())) refuse(name.node.source(), name.text() + " is both set and unset");
    add(name.node, name.text(), std::nullopt);
  }
}

// [workload.a.b] is a table inside the workload a, which is seldom what was meant.
void refuse_unquoted_dot(const std::string& name, const toml::table& table) {
  for (const auto& [key, node] : table) {
    const toml::table* inner = node.as_table();
    if (inner == nullptr || key == "env" || table.contains("step") || table.contains("command")) continue;
    if (inner->contains("summary") || inner->contains("command") || (key != "binary" && inner->contains("step"))) {
      refuse(key.source(), fmt::format(R"(a name with a dot needs quotes: [workload."{}.{}"])", name, key.str()));
    }
  }
}

void check_kind(const Workload& workload, const toml::table& table) {
  if (workload.command.empty() == workload.step.empty()) {
    refuse(table.source(), fmt::format("the workload '{}' needs either a command or a step{}", workload.name,
                                       workload.step.empty() ? "" : ", not both"));
  }
  for (const char* key : {"binary", "builder", "package", "root_options", "package_options", "direct"}) {
    if (workload.step.empty() && table.contains(key)) {
      refuse(table[key].node()->source(), fmt::format("{} goes with a step, not with a command", key));
    }
  }
}

Workload read_workload(const toml::key& name, const toml::node& node) {
  Workload workload;
  workload.name = name.str();
  workload.line = name.source().begin.line;
  if (workload.name.empty()) refuse(name.source(), "a workload needs a name");
  if (!node.is_table())
    refuse(name.source(), "'" + workload.name + "' must be under a heading such as [workload.NAME]");
  const toml::table& table = *node.as_table();
  refuse_unquoted_dot(workload.name, table);
  const auto read_setup = [&](Value value) {
    for (Value step : value.list()) workload.setup.push_back(step.command());
  };
  read_keys(table, "a workload",
            {{"summary", [&](Value value) { workload.summary = value.text(); }},
             {"setup", read_setup},
             {"command", [&](Value value) { workload.command = value.command(); }},
             {"step", [&](Value value) { workload.step = value.name(); }},
             {"binary", [&](Value value) { workload.binary = read_binary(value); }},
             {"builder", [&](Value value) { workload.builder = value.one_of<Builder>(); }},
             {"package", [&](Value value) { workload.package = value.name(); }},
             {"cwd", [&](Value value) { workload.cwd = value.name(); }},
             {"args", [&](Value value) { workload.args = value.words(); }},
             {"env", [](Value) {}},
             {"unset", [](Value) {}},
             {"root_options", [&](Value value) { workload.root_options = value.words(); }},
             {"package_options", [&](Value value) { workload.package_options = value.words(); }},
             {"timeout", [&](Value value) { workload.timeout = value.duration(); }},
             {"forwards_args", [&](Value value) { workload.forwards_args = value.flag(); }},
             {"direct", [&](Value value) { workload.direct = value.flag(); }}});
  read_environment(table.get("env"), table.get("unset"), workload.environment);
  check_kind(workload, table);
  // A shell's line takes arguments only where it asks for them.
  const bool is_shell_line = table["command"].is_string() && workload.command.size() == 4 &&
                             workload.command[0] == "/bin/sh" && workload.command[3] == "sh";
  const bool takes_arguments = workload.forwards_args || !workload.args.empty();
  if (is_shell_line && takes_arguments && workload.command[2].find("$@") == std::string::npos) {
    workload.command[2] += R"( "$@")";
  }
  return workload;
}

// toml++ limits the nesting of values, but follows the parts of a dotted key until the stack ends.
void refuse_deep_keys(std::string_view text, const fs::path& file) {
  size_t dots = 0;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '#') {
      at = std::min(text.find('\n', at), text.size()) - 1;
    } else if (letter == '"' || letter == '\'') {
      const std::string quote(text.substr(at, 3) == std::string(3, letter) ? 3 : 1, letter);
      at += quote.size();
      while (at < text.size() && text.substr(at, quote.size()) != quote)
        at += letter == '"' && text[at] == '\\' ? 2 : 1;
      while (quote.size() > 1 && at + 1 < text.size() && text[at + 1] == letter) ++at;
    } else if (letter == '\n' || letter == ',') {
      dots = 0;
    } else if (letter == '.' && ++dots >= max_key_parts) {
      throw Error("InvalidCatalog", fmt::format("a key has more than {} parts", max_key_parts),
                  fmt::format("{}:{}", file.native(), std::ranges::count(text.substr(0, at), '\n') + 1));
    }
  }
}

fs::path nearest_catalog() {
  const fs::path here = fs::current_path();
  for (fs::path folder = here;; folder = folder.parent_path()) {
    std::error_code unreadable;
    if (fs::exists(folder / default_file, unreadable)) return (folder / default_file).lexically_proximate(here);
    if (folder == folder.parent_path()) break;
  }
  throw Error("NoCatalog", "there is no tinyprof.toml here or in a folder above; name one with --catalog");
}

}  // namespace

const Workload& Catalog::find(const std::string& name) const {
  const auto found = std::ranges::find(workloads, name, &Workload::name);
  if (found != workloads.end()) return *found;
  if (workloads.empty()) throw Error("UnknownWorkload", "it names no workload; add [workload." + name + "]", file);
  Words names;
  for (const Workload& workload : workloads) names.push_back(workload.name);
  const Workload& nearest = find(nearest_name(name, names));
  throw Error("UnknownWorkload",
              fmt::format("there is no workload '{}'; the nearest is '{}' (--list shows all)", name, nearest.name),
              fmt::format("{}:{}", file.native(), nearest.line));
}

Catalog read_catalog(fs::path file) {
  Catalog catalog;
  catalog.file = file.empty() ? nearest_catalog() : std::move(file);
  const std::string text = read_text_file(catalog.file, max_catalog_bytes);
  refuse_deep_keys(text, catalog.file);
  const auto read_workloads = [&](Value value) {
    value.require(value.node.is_table(), "written as [workload.NAME], with single brackets");
    for (const auto& [name, node] : value.table()) catalog.workloads.push_back(read_workload(name, node));
  };
  try {
    read_keys(toml::parse(text, catalog.file.native()), "a catalog",
              {{"build", [&](Value value) { catalog.build = read_build(value); }}, {"workload", read_workloads}});
  } catch (const toml::parse_error& error) {
    refuse(error.source(), std::string(error.description()));
  }
  std::ranges::stable_sort(catalog.workloads, {}, &Workload::line);
  return catalog;
}

}  // namespace tinyprof::runner
