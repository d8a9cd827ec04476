// Scopes and marks. Try: tinyprof-analyze top RECORDING --scope root/load/parse, or --since loaded.
#include <tinyprof.h>

#include <cstdio>
#include <string>
#include <vector>

namespace {

std::vector<std::string> parse(size_t count) {
  const tinyprof::Scope scope("parse");
  return {count, std::string(99, 'x')};
}

std::vector<std::string> load() {
  const tinyprof::Scope scope("load");
  std::vector<char> text(50'000);
  return parse(text.size() / 100);
}

}  // namespace

int main() {
  const std::vector<std::string> lines = load();
  tinyprof_mark("loaded");
  const std::vector<size_t> index(lines.size());
  std::printf("%zu lines\n", index.size());
}
