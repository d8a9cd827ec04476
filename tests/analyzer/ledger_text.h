// Writes small JSONL ledgers by hand, so that a test shows exactly what the analyzer is given.
#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

#include "tests/support/sandbox.h"

namespace tinyprof::test {

using Lines = std::vector<std::string>;

// The content of the executable that these ledgers name, and its SHA-256 as sha256sum gives it.
inline constexpr std::string_view program_content = "abc";
inline constexpr std::string_view program_digest = "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";

std::string executable_line(std::string_view digest = program_digest);
// v3's owned-producer preset.
std::string coverage_line();
// `flag` names the one of truncated, unwind_failed and missing_return_address that is true.
std::string stack_line(uint32_t id, const std::string& addresses, const std::string& flag = "");

// Events in the short form of ledger_text.
std::string note(const std::string& topic, const std::string& json, const std::string& fields = "");
std::string mark(const std::string& name, const std::string& fields = "");

// A line that opens with `{` stands as it is. Any other is an event, "alloc len=8 layer=physical_page", whose `seq`
// follows the last unless it has one. What follows " | " in it is raw JSON members.
std::string ledger_text(const Lines& lines);

// The events between trace.start and trace.stop, after all the metadata and stack 1, which is [1, 2].
Lines foreign_ledger(const Lines& events);

// What tells the images of a run apart.
struct ImageFacts {
  int image = 1;
  int parent_image = 0;
  int pid = 100;
  std::string origin = "exec";
  std::string argv = R"(["./bench"])";
  uint64_t sample_bytes = 0;
  uint64_t run_start_unix_ns = 0;
};

// As our recorder writes it. Stacks 1 to 4 are the functions one, two, three and four, each called by main.
Lines own_ledger(const Lines& events, const ImageFacts& facts = {});

Lines operator+(Lines first, const Lines& second);

// Writes NAME, and NAME.exe beside it.
void write_ledger(const Sandbox& sandbox, const std::string& name, const Lines& lines);
// Rewrites a ledger in the encoding that the new name asks for.
void convert_ledger(const std::filesystem::path& from, const std::filesystem::path& to);

}  // namespace tinyprof::test
