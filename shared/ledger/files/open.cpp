#include "shared/ledger/files/open.h"

#include "shared/base/error.h"
#include "shared/base/text.h"
#include "shared/ledger/jsonl/jsonl.h"
#include "shared/ledger/jsonl/lines.h"
#include "shared/ledger/packed/ledger_files.h"
#include "shared/ledger/packed/packed.h"

namespace tinyprof::ledger {
namespace {

constexpr size_t sniffed_bytes = 256;

std::string what_else(std::string_view start) {
  using namespace std::string_view_literals;
  if (start.starts_with("\xFF\xFE") || start.starts_with("\xFE\xFF") || start.starts_with("{\0"sv)) {
    return "this file is UTF-16; save it as UTF-8";
  }
  if (start.find("tinyprof") <= 3) return "this was a packed ledger, but it has been copied as text or damaged";
  if (start.starts_with("\x1F\x8B")) return "this is a gzip file; unpack it with gunzip first";
  if (start.starts_with("\177ELF")) return "this is a program; record it with tinyprof-run first";
  if (start.starts_with('[')) return "this is a JSON array, but a ledger has one object on each line; try jq -c '.[]'";
  return "this is neither a packed ledger nor v3 JSONL";
}

// Ends the reading as soon as the digest is known.
struct DigestFinder final : Sink {
  void executable(const Digest& sha256) override { throw Digest(sha256); }  // NOLINT(hicpp-exception-baseclass)
  void coverage(const Coverage& /*coverage*/) override {}
  void stack(const Stack& /*stack*/, const FrameTree& /*tree*/) override {}
  void events(std::span<const Event> /*events*/) override {}
};

}  // namespace

std::unique_ptr<Reader> open_reader(const std::filesystem::path& path, HeldLedgers* held) {
  if (held != nullptr && held->contains(path)) return packed::make_reader(held->at(path));
  std::unique_ptr<Input> input = open_input(path);
  const bool is_compressed = is_zstd(input->peek(sniffed_bytes));
  if (is_compressed) input = decompressed(std::move(input));
  std::string_view start = input->peek(sniffed_bytes);
  if (!start.empty() && packed::magic.starts_with(start.substr(0, packed::magic.size()))) {
    std::error_code ignored;
    if (is_compressed || path == "-" || !is_regular_file(path, ignored)) return packed::make_reader(std::move(input));
    const auto files = std::make_shared<packed::LedgerFiles>(path);
    if (held != nullptr && files->last() != 0) held->emplace(path, files);
    return packed::make_reader(files);
  }
  const bool whole = start.size() < sniffed_bytes && !input->cut_short();
  if (start.starts_with(jsonl::byte_order_mark)) start.remove_prefix(jsonl::byte_order_mark.size());
  start = trim(start);
  if (start.empty() && whole) throw Error("EmptyLedger", "the file is empty", input->name());
  const bool json = start.empty() || (start.starts_with('{') && start.find('\0') != 1);
  if (!json) throw Error("NotALedger", what_else(start), input->name());
  return jsonl::make_reader(std::move(input));
}

Checkpoints checkpoints_in(const std::filesystem::path& path) {
  std::error_code ignored;
  if (path == "-" || !is_regular_file(path, ignored) || open_input(path)->peek(packed::magic.size()) != packed::magic)
    return Checkpoints::none;
  const auto files = std::make_shared<packed::LedgerFiles>(path);
  if (files->first() != 0) return Checkpoints::in_place_of_past;
  return packed::make_reader(files)->index().empty() ? Checkpoints::none : Checkpoints::some;
}

Encoding encoding_for(const std::filesystem::path& path) {
  if (path.native().ends_with(".jsonl")) return Encoding::jsonl;
  return path.native().ends_with(".jsonl.zst") ? Encoding::jsonl_zstd : Encoding::packed;
}

std::unique_ptr<Writer> open_writer(const std::filesystem::path& path, Encoding encoding) {
  return open_writer(FileOutput(path), encoding);
}

std::unique_ptr<Writer> open_writer(FileOutput output, Encoding encoding) {
  if (encoding == Encoding::packed) return packed::make_writer(std::move(output));
  return jsonl::make_writer(std::move(output), encoding == Encoding::jsonl_zstd);
}

std::filesystem::path executable_copy_of(const std::filesystem::path& ledger) { return ledger.native() + ".exe"; }

bool owns_executable_copy(const std::filesystem::path& ledger) {
  std::error_code missing;
  if (!is_regular_file(ledger, missing) || !is_regular_file(executable_copy_of(ledger), missing)) return false;
  try {
    const Digest actual = digest_of_file(executable_copy_of(ledger));
    try {
      DigestFinder finder;
      open_reader(ledger)->read(finder);
    } catch (const Digest& recorded) {
      return recorded == actual;
    }
  } catch (const Error&) {
    return false;
  }
  return false;
}

}  // namespace tinyprof::ledger
