#include "tests/analyzer/ledger_text.h"

#include <fmt/core.h>

#include <sstream>

#include "shared/ledger/files/open.h"

namespace tinyprof::test {
namespace {

std::string event_line(const std::string& short_form, uint64_t& seq) {
  const size_t raw = short_form.find(" | ");
  std::istringstream words(short_form.substr(0, raw));
  std::string kind;
  words >> kind;
  std::string members;
  ++seq;
  for (std::string word; words >> word;) {
    const std::string key = word.substr(0, word.find('='));
    const std::string value = word.substr(key.size() + 1);
    const bool bare = value == "true" || value == "false" || value.find_first_not_of("0123456789") == std::string::npos;
    if (key == "seq") {
      seq = std::stoull(value);
    } else {
      members += bare ? fmt::format(R"(,"{}":{})", key, value) : fmt::format(R"(,"{}":"{}")", key, value);
    }
  }
  if (raw != std::string::npos) members += "," + short_form.substr(raw + 3);
  return fmt::format(R"({{"v":3,"seq":{},"kind":"{}"{}}})", seq, kind, members);
}

std::string symbol(uint64_t address, const std::string& function, int line) {
  return fmt::format(R"({{"address":{},"frames":[{{"function":"{}","file":"/src/bench.c","line":{},"column":3}}]}})",
                     address, function, line);
}

}  // namespace

std::string executable_line(std::string_view digest) {
  return fmt::format(R"({{"v":1,"meta":"memtrace.executable","sha256":"{}"}})", digest);
}

std::string coverage_line() {
  return R"({"v":3,"meta":"memtrace.coverage",)"
         R"("universe":"owned_allocator_producers_registered_boundaries_and_sys_memory_operations",)"
         R"("child_allocator_fast_paths":"observed","sys_memory_operations":"observed",)"
         R"("direct_os_memory_operations":"opaque","unowned_allocator_producers":"opaque",)"
         R"("foreign_allocations":"opaque","observer_control":"isolated","zero_length_operations":"no_memory_effect",)"
         R"("predispatch_failures":"no_memory_effect","observer_control_operations":0})";
}

std::string stack_line(uint32_t id, const std::string& addresses, const std::string& flag) {
  return fmt::format(R"({{"v":1,"meta":"memtrace.stack","stack_id":{},"truncated":{},"unwind_failed":{},)"
                     R"("missing_return_address":{},"call_addresses":[{}]}})",
                     id, flag == "truncated", flag == "unwind_failed", flag == "missing_return_address", addresses);
}

std::string note(const std::string& topic, const std::string& json, const std::string& fields) {
  return fmt::format(R"(snapshot {} | "tinyprof":"{}","note":{})", fields, topic, json);
}

std::string mark(const std::string& name, const std::string& fields) {
  return note("mark", fmt::format(R"({{"name":"{}"}})", name), fields);
}

std::string ledger_text(const Lines& lines) {
  std::string text;
  uint64_t seq = 0;
  for (const std::string& line : lines) text += (line.starts_with('{') ? line : event_line(line, seq)) + "\n";
  return text;
}

Lines foreign_ledger(const Lines& events) {
  return Lines{executable_line(), coverage_line(), stack_line(1, "1,2"), "trace.start"} + events + Lines{"trace.stop"};
}

Lines own_ledger(const Lines& events, const ImageFacts& facts) {
  const std::string process =
      fmt::format(R"({{"image":{},"parent_image":{},"pid":{},"parent_pid":1,"origin":"{}","argv":{},"cwd":"/",)"
                  R"("executable":"/bench","allocator":"libc.so.6","heap_recorded":true,"sample_bytes":{},)"
                  R"("run_start_unix_ns":{}}})",
                  facts.image, facts.parent_image, facts.pid, facts.origin, facts.argv, facts.sample_bytes,
                  facts.run_start_unix_ns);
  const std::string symbols =
      fmt::format(R"({{"symbols":[{},{},{},{},{}]}})", symbol(101, "one", 10), symbol(102, "two", 20),
                  symbol(103, "three", 30), symbol(104, "four", 40), symbol(200, "main", 90));
  Lines lines{executable_line(), "trace.start", note("process", process), coverage_line(), note("symbols", symbols)};
  for (uint32_t id = 1; id <= 4; ++id) lines.push_back(stack_line(id, fmt::format("{0},{0},200", 100 + id)));
  return lines + events + Lines{note("end", R"({"how":"exit","exit_code":0})"), "trace.stop"};
}

Lines operator+(Lines first, const Lines& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

void write_ledger(const Sandbox& sandbox, const std::string& name, const Lines& lines) {
  sandbox.write(name, ledger_text(lines));
  sandbox.write(name + ".exe", std::string(program_content));
}

void convert_ledger(const std::filesystem::path& from, const std::filesystem::path& to) {
  const auto writer = ledger::open_writer(to, ledger::encoding_for(to));
  ledger::open_reader(from)->read(*writer);
  writer->flush();
}

}  // namespace tinyprof::test
