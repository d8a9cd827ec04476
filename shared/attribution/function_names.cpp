#include "shared/attribution/function_names.h"

#include <algorithm>
#include <cctype>
#include <cstdint>

#include "shared/base/text.h"

namespace tinyprof {
namespace {

constexpr size_t short_enough = 48;
constexpr auto npos = std::string_view::npos;

enum class Keep : uint8_t { parameters, brackets, nothing };

bool in_word(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

bool take(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// The length of "operator<<" or "operator new[]" at the start of the text, or 0. The brackets in such a name have no
// partners.
size_t operator_length(std::string_view text) {
  constexpr std::string_view word = "operator";
  if (!take(text, word) || text.empty() || in_word(text.front())) return 0;
  if (text.front() == ' ') return word.size() + std::min(text.find_first_of("(<"), text.size());
  for (const std::string_view sign : {"<=>", "<<=", ">>=", "->*", "()", "<<", ">>", "<=", ">=", "->", "<", ">"}) {
    if (take(text, sign)) return word.size() + sign.size() + (text.starts_with(" <") ? 1 : 0);
  }
  return word.size();
}

// Removes the bracket at the start of the text and all up to its partner, and gives what was between them.
std::string_view take_group(std::string_view& text) {
  size_t angles = 0;
  size_t others = 0;  // Within these, < and > may be comparisons.
  size_t end = 0;
  for (; end < text.size(); ++end) {
    const char c = text[end];
    if (c == '(' || c == '{') ++others;
    if ((c == ')' || c == '}') && others > 0) --others;
    if (others == 0 && c == '<') ++angles;
    if (others == 0 && c == '>' && text[end - 1] != '-') --angles;
    if (angles == 0 && others == 0) break;
    if (c == 'o' && !in_word(text[end - 1])) end += std::max<size_t>(operator_length(text.substr(end)), 1) - 1;
  }
  const std::string_view inside = text.substr(1, end - 1);
  text.remove_prefix(std::min(end + 1, text.size()));
  return inside;
}

std::string without_arguments(std::string_view text) {
  std::string out;
  while (!text.empty()) {
    if (text.front() == '<') {
      take_group(text);
    } else {
      out += text.front();
      text.remove_prefix(1);
    }
  }
  return out;
}

bool is_rust_method(std::string_view text) { return text.starts_with('<') && text.find(">::") != npos; }

// Rust's `<Type as Trait>::f` is Type's, unless that is a parameter or a primitive.
std::string rust_owner(std::string_view inside) {
  const std::string plain = without_arguments(inside);
  std::string_view type = std::string_view(plain).substr(0, plain.find(" as "));
  if (type.size() < plain.size() && type.find("::") == npos) return plain.substr(type.size() + 4);
  while (take(type, "&") || take(type, "mut ") || take(type, "dyn ")) continue;
  return std::string(type);
}

// "{lambda(int)#2}", and a class with no name, which is how DWARF describes an inlined lambda.
std::string braces(std::string_view inside, Keep keep) {
  const bool lambda = inside.starts_with("lambda") || inside.starts_with("unnamed type");
  if (!lambda) return "{" + std::string(inside) + "}";
  const size_t number = inside.rfind('#');
  return "{lambda" + std::string(keep == Keep::nothing || number == npos ? "" : inside.substr(number)) + "}";
}

// Python's "<module>", "parse.<locals>.<lambda>" and their like, whose brackets hold no template arguments.
bool is_python_name(std::string_view text) {
  return (text.starts_with('<') || text.find(".<") != npos) && text.find("::") == npos && text.find('(') == npos;
}

std::string outline(std::string_view text, Keep keep) {
  if (is_python_name(text)) return std::string(text);
  // A demangled name starts with its return type only if the function is a template.
  bool in_return_type = text.find(">(") != npos;
  std::string out = is_rust_method(text) ? rust_owner(take_group(text)) : "";
  while (!text.empty()) {
    const size_t sign = out.empty() || !in_word(out.back()) ? operator_length(text) : 0;
    if (sign != 0) {
      out += trim(text.substr(0, sign));
      text.remove_prefix(sign);
    } else if (take(text, "(anonymous namespace)::")) {
      continue;
    } else if (text.starts_with("[abi:")) {
      text.remove_prefix(std::min(text.find(']'), text.size() - 1) + 1);
    } else if (take(text, "decltype ")) {
      if (text.starts_with('(')) take_group(text);
    } else if (text.front() == '<' || (text.starts_with("::<") && take(text, "::"))) {
      take_group(text);
      if (keep != Keep::nothing) out += "<...>";
    } else if (text.front() == '{') {
      out += braces(take_group(text), keep);
    } else if (text.front() == '(') {
      const std::string_view parameters = take_group(text);
      if (keep == Keep::parameters) out += "(" + without_arguments(parameters) + ")";
      if (keep == Keep::brackets) out += parameters.empty() ? "()" : "(...)";
      while (take(text, " const") || take(text, " volatile") || take(text, " &&") || take(text, " &")) continue;
      in_return_type = false;
    } else if (in_return_type && take(text, " ")) {
      out.clear();
    } else {
      out += text.front();
      text.remove_prefix(1);
    }
  }
  return out;
}

}  // namespace

std::string short_name(std::string_view function) {
  if (function.size() <= short_enough) return std::string(function);
  std::string name = outline(function, Keep::parameters);
  if (name.size() > short_enough) name = outline(function, Keep::brackets);
  return name.empty() ? std::string(function) : name;
}

std::string bare_name(std::string_view function) {
  // Zig numbers the instances of a generic function, anew in each build.
  std::string name = outline(function.substr(0, function.find("__anon_")), Keep::nothing);
  return name.empty() ? std::string(function) : name;
}

}  // namespace tinyprof
