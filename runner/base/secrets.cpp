#include "runner/base/secrets.h"

#include <unistd.h>

#include <algorithm>
#include <cctype>
#include <utility>

#include "shared/base/text.h"

namespace tinyprof::runner {
namespace {

constexpr size_t npos = std::string_view::npos;
// A shorter value may be `sort --key=2`, and would turn up in other text by chance.
constexpr size_t least_telling_bytes = 8;
constexpr size_t max_remembered = 256;

bool is_in_name(unsigned char letter) {
  return std::isalnum(letter) || letter == '_' || letter == '-' || letter == '.';
}

// "--dbPassword" and "DB_PASSWORD" both give "db" and "password".
std::vector<std::string> words_of(std::string_view name) {
  std::vector<std::string> words;
  unsigned char before = '-';
  for (const unsigned char letter : name) {
    if (std::isalpha(letter)) {
      if (!std::isalpha(before) || (std::isupper(letter) && std::islower(before))) words.emplace_back();
      words.back() += static_cast<char>(std::tolower(letter));
    }
    before = letter;
  }
  return words;
}

// Also in one word, as PGPASSWORD, but not in `--max-tokens` or `--tokenizer`.
bool means_secret(const std::string& word) {
  constexpr std::string_view endings[] = {"password",   "passwd",     "passphrase",    "secret", "secrets",
                                          "token",      "credential", "credentials",   "apikey", "accesskey",
                                          "privatekey", "secretkey",  "authorization", "bearer"};
  return std::ranges::any_of(endings, [&](std::string_view ending) { return word.ends_with(ending); });
}

bool is_secret(std::string_view name, std::string_view value) {
  const std::vector<std::string> words = words_of(name);
  if (words.empty() || value.empty() || is_one_of(words.back(), {"file", "path", "dir", "sock"})) return false;
  if (std::ranges::any_of(words, means_secret)) return true;
  if (words.size() == 1)
    return is_one_of(words[0], {"key", "pass", "auth", "cookie"}) && value.size() >= least_telling_bytes;
  return is_one_of(words.back(), {"key", "pass", "pwd", "pw", "auth", "cookie", "pat"});
}

// For `--password VALUE`, but not `--no-password FILE` or `--password-stdin FILE`.
bool takes_secret(std::string_view flag, std::string_view next) {
  if (!flag.starts_with('-') || next.starts_with('-') || !std::ranges::all_of(flag, is_in_name)) return false;
  const std::vector<std::string> words = words_of(flag);
  if (words.empty() || is_one_of(words[0], {"no", "ask", "show", "with", "use"})) return false;
  return means_secret(words.back()) || (words.size() > 1 && words.back() == "key");
}

// The length of the shell's word at the start of `text`.
size_t word_length(std::string_view text) {
  char quote = '\0';
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    if (letter == '\\' && quote != '\'') {
      ++at;
    } else if (quote != '\0') {
      if (letter == quote) quote = '\0';
    } else if (letter == '\'' || letter == '"') {
      quote = letter;
    } else if (std::isspace(static_cast<unsigned char>(letter)) || std::string_view(";&|)").find(letter) != npos) {
      return at;
    }
  }
  return text.size();
}

// As `-c` and `-ec`.
bool introduces_script(std::string_view flag) {
  return flag.size() <= 5 && flag.starts_with('-') && !flag.starts_with("--") && flag.ends_with('c');
}

}  // namespace

std::string Secrets::hide(std::string_view value) {
  if (value.size() > 2 && (value.front() == '\'' || value.front() == '"') && value.back() == value.front()) {
    value = value.substr(1, value.size() - 2);
  }
  if (value.size() >= least_telling_bytes && values_.size() < max_remembered &&
      std::ranges::count(values_, value) == 0) {
    values_.emplace(std::ranges::upper_bound(values_, value.size(), std::greater(), &std::string::size), value);
  }
  return std::string(mask);
}

void Secrets::learn(std::span<const std::string> environment) {
  for (const std::string& entry : environment) {
    const size_t sign = entry.find('=');
    if (sign != npos) (void)masked(std::string_view(entry).substr(0, sign), entry.substr(sign + 1));
  }
}

std::string Secrets::masked(std::string_view name, const std::string& value) {
  if (is_secret(name, value)) return hide(value);
  return without_known_values(without_url_passwords(without_named_values(value, true)));
}

// Outside a script, a name at the start of an argument has all the rest for its value, spaces too.
std::string Secrets::without_named_values(std::string_view text, bool is_script) {
  std::string result;
  size_t copied = 0;
  for (size_t start = 0; start < text.size();) {
    const size_t end = std::find_if_not(text.begin() + start, text.end(), is_in_name) - text.begin();
    const std::string_view name = text.substr(start, end - start);
    const bool is_first = start == 0 && !is_script;
    start = end + 1;
    if (name.empty() || start >= text.size()) continue;
    // The last is a header, as in `curl -H "X-Api-Key: VALUE"`.
    const bool is_header = text.substr(end).starts_with(": ") && std::isupper(static_cast<unsigned char>(name[0]));
    if (text[end] != '=' && !is_header && !(text[end] == ' ' && takes_secret(name, text.substr(start)))) continue;
    if (is_header) ++start;
    const std::string_view rest = text.substr(start);
    const std::string_view value = is_header  ? rest.substr(0, rest.find_first_of("'\"\n"))
                                   : is_first ? rest
                                              : rest.substr(0, word_length(rest));
    if (!is_secret(name, value)) continue;
    result.append(text.substr(copied, start - copied)).append(hide(value));
    copied = start += value.size();
  }
  return result.append(text.substr(copied));
}

// scheme://user:password@host
std::string Secrets::without_url_passwords(std::string text) {
  for (size_t start = 0; (start = text.find("://", start)) != npos;) {
    start += 3;
    const std::string_view authority = std::string_view(text).substr(start, text.find_first_of("/ ", start) - start);
    const size_t colon = authority.find(':');
    const size_t at_sign = authority.rfind('@');
    if (at_sign == npos || colon + 1 >= at_sign || colon == npos) continue;
    text.replace(start + colon + 1, at_sign - colon - 1, hide(authority.substr(colon + 1, at_sign - colon - 1)));
  }
  return text;
}

std::string Secrets::without_known_values(std::string text) const {
  for (const std::string& value : values_) {
    for (size_t at = 0; (at = text.find(value, at)) != npos; at += mask.size()) text.replace(at, value.size(), mask);
  }
  return text;
}

std::vector<std::string> Secrets::masked(std::vector<std::string> argv) {
  std::string before;
  for (std::string& argument : argv) {
    std::string masked = takes_secret(before, argument) && !argument.empty()
                             ? hide(argument)
                             : without_url_passwords(without_named_values(argument, introduces_script(before)));
    before = std::exchange(argument, std::move(masked));
  }
  // A password may well be the program's name, and then masking that would give it away.
  for (size_t index = 1; index < argv.size(); ++index) argv[index] = without_known_values(std::move(argv[index]));
  return argv;
}

}  // namespace tinyprof::runner
