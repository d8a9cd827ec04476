#include <fmt/format.h>

#include <concepts>

#include "shared/base/text.h"
#include "shared/ledger/jsonl/jsonl.h"
#include "shared/ledger/jsonl/keys.h"
#include "shared/ledger/model/names.h"

namespace tinyprof::ledger::jsonl {
namespace {

constexpr size_t flush_bytes = size_t{1} << 20;
constexpr int zstd_level = 1;

const Detail default_detail;

class JsonlWriter final : public Writer {
 public:
  JsonlWriter(FileOutput output, bool compressed) : output_(std::move(output)), compressed_(compressed) {}

  void executable(const Digest& sha256) override {
    put(R"({"v":1)");
    put("meta", executable_meta);
    put("sha256", to_hex(sha256));
    end_line();
  }

  void coverage(const Coverage& coverage) override {
    put(R"({"v":3)");
    put("meta", coverage_meta);
    put("universe", coverage.universe);
    for (const auto& [name, member] : coverage_categories) put(name, coverage.*member);
    put("observer_control_operations", coverage.observer_control_operations);
    end_line();
  }

  void stack(const Stack& stack, const FrameTree& tree) override {
    put(R"({"v":1)");
    put("meta", stack_meta);
    put("stack_id", stack.id);
    for (const auto& flag : stack_flags) {
      if (flag.kind == KeyKind::v3 || stack.*flag.member) put(flag.name, stack.*flag.member);
    }
    put_key("call_addresses");
    char separator = '[';
    for (const uint64_t address : call_addresses(stack, tree)) {
      text_.push_back(std::exchange(separator, ','));
      put_value(address);
    }
    put(separator == '[' ? "[]" : "]");
    end_line();
  }

  void events(std::span<const Event> events) override {
    for (const Event& event : events) {
      if (event.wraps) put_event(wrapped_call(event));
      put_event(event);
    }
  }

  void flush() override {
    write_piece();
    text_ = Text();  // A writer may now be idle for long.
  }

 private:
  using Text = fmt::basic_memory_buffer<char, 1>;

  void put_event(Event event) {
    static constexpr Event defaults;
    if (event.old_address == event.address) event.old_address = 0;
    const Detail& detail = event.detail != nullptr ? *event.detail : default_detail;
    put(R"({"v":3)");
    put("seq", event.seq);
    put("kind", event.kind);
    const auto put_unless_default = [&](const auto& key) {
      const auto& value = member_of(key, event, detail);
      if (value != member_of(key, defaults, default_detail)) put(key.name, value);
    };
    std::apply([&](const auto&... key) { (put_unless_default(key), ...); }, event_keys);
    if (!detail.note.topic.empty()) {
      put(topic_key, detail.note.topic);
      put_key(note_key);
      put(detail.note.json);
    }
    end_line();
  }

  void put(std::string_view text) {
    const size_t size = text_.size();
    text_.resize(size + text.size());
    text.copy(text_.data() + size, text.size());
  }

  void put_key(std::string_view key) {
    put(",\"");
    put(key);
    put("\":");
  }

  template <class Value>
  void put(std::string_view key, const Value& value) {
    put_key(key);
    put_value(value);
  }

  template <class Value>
  void put_value(const Value& value) {
    if constexpr (std::same_as<Value, bool>) {
      put(value ? "true" : "false");
    } else if constexpr (std::integral<Value>) {
      const fmt::format_int digits(value);
      put({digits.data(), digits.size()});
    } else if constexpr (std::is_enum_v<Value>) {
      text_.push_back('"');
      put(name_of(value));
      text_.push_back('"');
    } else {
      std::string quoted;
      append_json_string(quoted, value);
      put(quoted);
    }
  }

  void end_line() {
    put("}\n");
    if (text_.size() >= flush_bytes) write_piece();
  }

  void write_piece() {
    const std::string_view piece(text_.data(), text_.size());
    if (piece.empty()) return;
    text_.clear();
    if (!compressed_) return output_.append(piece);
    std::string frame;
    append_zstd_frame(frame, piece, zstd_level);
    output_.append(frame);
  }

  FileOutput output_;
  bool compressed_;
  Text text_;
};

}  // namespace

std::unique_ptr<Writer> make_writer(FileOutput output, bool compressed) {
  return std::make_unique<JsonlWriter>(std::move(output), compressed);
}

}  // namespace tinyprof::ledger::jsonl
