// Ledgers as files: missing, foreign, piped, growing, damaged, and too large for the disk.
#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <sys/resource.h>

#include <csignal>
#include <cstring>

#include "shared/base/error.h"
#include "shared/ledger/files/open.h"
#include "shared/ledger/packed/chunk.h"
#include "shared/ledger/packed/model.h"
#include "tests/ledger/script.h"
#include "tests/support/sandbox.h"

namespace tinyprof::test {
namespace {

using namespace ledger;
using testing::HasSubstr;

constexpr std::array all_encodings{Encoding::packed, Encoding::jsonl, Encoding::jsonl_zstd};
constexpr size_t packed_header_bytes = 24;

void write_events(Sink& sink, uint64_t first, uint64_t last) {
  for (uint64_t seq = first; seq <= last; ++seq) {
    const Event event{.seq = seq, .kind = Kind::census};
    sink.events({&event, 1});
  }
}

TEST(LedgerFiles, TheNameChoosesTheEncoding) {
  EXPECT_EQ(encoding_for("a/events.jsonl"), Encoding::jsonl);
  EXPECT_EQ(encoding_for("events.jsonl.zst"), Encoding::jsonl_zstd);
  EXPECT_EQ(encoding_for("events.jsonl.d/12.1.ledger"), Encoding::packed);
}

TEST(LedgerFiles, AMissingEmptyOrForeignFileIsNamedAsSuch) {
  const Sandbox sandbox;
  sandbox.write("packed", encoded(Encoding::packed, script(numbered_steps(5))));
  for (const auto& [make, error, cause] : std::vector<std::array<std::string, 3>>{
           {"true", "FileUnreadable", "No such file"},
           {"mkdir f", "FileUnreadable", "directory"},
           {": >f", "EmptyLedger", "empty"},
           {"echo >f", "EmptyLedger", "empty"},
           {": | zstd >f", "EmptyLedger", "empty"},
           {"echo hello >f", "NotALedger", "neither"},
           {"cp /bin/true f", "NotALedger", "program"},
           {"echo '{}' | gzip >f", "NotALedger", "gzip"},
           {"echo '{}' | iconv -t UTF-16 >f", "NotALedger", "UTF-16"},
           {"echo '{}' | iconv -t UTF-16LE >f", "NotALedger", "UTF-16"},
           {"echo '[{}]' >f", "NotALedger", "array"},
           {"tr -d '\\r' <packed >f", "NotALedger", "copied as text"},
       }) {
    sandbox.must("rm -rf f; " + make);
    const Transcript read = decoded_file(sandbox.path() / "f");
    EXPECT_EQ(read.error, error) << make;
    EXPECT_THAT(read.cause, HasSubstr(cause)) << make;
  }
}

TEST(LedgerFiles, EachEncodingIsReadFromAPipeOnStandardInput) {
  const Play play = script(numbered_steps(50));
  for (const Encoding encoding : all_encodings) {
    std::array<int, 2> ends{};
    ASSERT_EQ(pipe(ends.data()), 0);
    const Fd saved(dup(STDIN_FILENO));
    dup2(Fd(ends[0]).get(), STDIN_FILENO);
    const std::string bytes = encoded(encoding, play);
    ASSERT_EQ(write(Fd(ends[1]).get(), bytes.data(), bytes.size()), bytes.size());
    const Transcript read = decoded_file("-");
    dup2(saved.get(), STDIN_FILENO);
    EXPECT_EQ(read.items, items_of(play));
  }
}

TEST(LedgerFiles, ALedgerStillBeingWrittenOpensAsFarAsItWasFlushed) {
  const Sandbox sandbox;
  for (const Encoding encoding : all_encodings) {
    const auto writer = open_writer(sandbox.path() / "f", encoding);
    write_events(*writer, 1, 10);
    writer->flush();
    write_events(*writer, 11, 20);
    const auto reader = open_reader(sandbox.path() / "f");
    writer->flush();
    Transcript early;
    EXPECT_TRUE(reader->read(early));
    EXPECT_EQ(early.items.size(), 10);
    EXPECT_EQ(reader->progress(), 1);
    EXPECT_EQ(decoded_file(sandbox.path() / "f").items.size(), 20);
  }
}

TEST(LedgerFiles, WhatWasWrittenBeforeTheDiskFilledStillOpens) {
  const Sandbox sandbox;
  for (const Encoding encoding : all_encodings) {
    const auto writer = open_writer(sandbox.path() / "f", encoding);
    write_events(*writer, 1, 10);
    writer->flush();
    write_events(*writer, 11, 20);

    rlimit usual{};
    getrlimit(RLIMIT_FSIZE, &usual);
    const rlimit tight{file_size(sandbox.path() / "f") + 20, usual.rlim_max};
    const auto handler = signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &tight);
    EXPECT_THROW(writer->flush(), Error);
    setrlimit(RLIMIT_FSIZE, &usual);
    signal(SIGXFSZ, handler);

    write_events(*writer, 21, 30);
    EXPECT_THROW(writer->flush(), Error);
    const Transcript read = decoded_file(sandbox.path() / "f");
    EXPECT_EQ(read.cause, "");
    EXPECT_FALSE(read.whole);
    EXPECT_EQ(read.items.size(), 10);
  }
}

TEST(LedgerFiles, ASinkCanNameTheLineOfEachEvent) {
  struct Places : EventSink {
    void events(std::span<const Event> events) override {
      for (const Event& event : events) lines += reader->place(event).substr(reader->place(event).rfind(':'));
    }
    std::unique_ptr<Reader> reader;
    std::string lines;
  } places;
  const Sandbox sandbox;
  sandbox.write(
      "f", "\n{\"v\":3,\"kind\":\"census\"}\n\n{\n\"v\":3,\n\"kind\":\"census\"\n}\n{\"v\":3,\"kind\":\"census\"}");
  places.reader = open_reader(sandbox.path() / "f");
  places.reader->read(places);
  EXPECT_EQ(places.lines, ":2:4:8");
}

TEST(Packed, ALaterVersionIsRefusedByName) {
  std::string bytes = encoded(Encoding::packed, script(numbered_steps(5)));
  bytes[packed_header_bytes - 12] = 99;
  EXPECT_EQ(decoded(bytes).error, "UnsupportedLedgerVersion");
}

TEST(Packed, ALostOrRepeatedChunkIsCaught) {
  const auto chunks = [](uint64_t count) {
    return encoded(Encoding::packed, [&](Sink& sink, const auto& flush) {
      for (uint64_t seq = 1; seq <= count; ++seq, flush()) write_events(sink, seq, seq);
    });
  };
  const std::string second = chunks(2).substr(chunks(1).size());
  const std::string third = chunks(3).substr(chunks(2).size());
  EXPECT_EQ(decoded(chunks(1) + second + third).items.size(), 3);
  EXPECT_EQ(decoded(chunks(1) + third).place, ": chunk 2");
  EXPECT_EQ(decoded(chunks(2) + second).place, ": chunk 3");
  EXPECT_EQ(decoded(chunks(2) + second).error, "DamagedLedger");
}

TEST(Packed, AChunkThatClaimsTooMuchIsRefusedUnread) {
  const auto with_chunk = [](uint32_t size, const std::string& content) {
    const std::array<uint32_t, 2> header{size, size * 0x9E3779B1U ^ 0x85EBCA6BU};
    return encoded(Encoding::packed, script({})).append(reinterpret_cast<const char*>(&header), sizeof header) +
           content;
  };
  EXPECT_EQ(decoded(with_chunk(1 << 30, "")).error, "ChunkTooLarge");
  const Sandbox sandbox;
  const std::string bomb = sandbox.must("truncate -s 33M zeros; zstd -c zeros");
  EXPECT_EQ(decoded(with_chunk(bomb.size(), bomb)).error, "ChunkTooLarge");
}

TEST(Packed, ColumnsThatMakeNoSenseAreRefusedDespiteTheirChecksums) {
  using namespace packed;
  const Sandbox sandbox;
  const auto error_of = [&](const std::vector<std::pair<ColumnWriter ColumnWriters::*, uint64_t>>& numbers) {
    ColumnWriters columns;
    for (const auto& [column, number] : numbers) (columns.*column).put(number);
    ChunkWriter(FileOutput(sandbox.path() / "f"), {}).write(compress_chunk(columns));
    return decoded_file(sandbox.path() / "f").cause;
  };
  EXPECT_THAT(error_of({{&ColumnWriters::records, first_form}}), HasSubstr("not defined"));
  EXPECT_THAT(error_of({{&ColumnWriters::records, new_form}}), HasSubstr("ends too soon"));
  EXPECT_THAT(error_of({{&ColumnWriters::sizes, 1}}), HasSubstr("more than the records use"));
  EXPECT_THAT(error_of({{&ColumnWriters::callers, 0}}), HasSubstr("caller"));
  EXPECT_THAT(
      error_of({{&ColumnWriters::records, stack_record}, {&ColumnWriters::stacks, 0}, {&ColumnWriters::stacks, 2}}),
      HasSubstr("not there"));
}

TEST(Packed, AStackMayHaveAsManyFramesAsInJsonl) {
  FrameTree tree{FrameNode{}};
  while (tree.size() <= max_frames) tree.push_back({tree.size(), static_cast<uint32_t>(tree.size() - 1)});
  const auto error_of = [&](bool site_repeated) {
    const Stack stack{.id = 1, .leaf = max_frames, .site_repeated = site_repeated};
    return decoded(encoded(Encoding::packed, [&](Sink& sink, const auto&) { sink.stack(stack, tree); })).error;
  };
  EXPECT_EQ(error_of(false), "");
  EXPECT_EQ(error_of(true), "InvalidStackDefinition");
}

TEST(Packed, MoreThanAChunkOfFramesTextOrFormsComesBack) {
  FrameTree tree{FrameNode{}};
  while (tree.size() < 300000) tree.push_back({tree.size() % 1000 + 1, static_cast<uint32_t>(tree.size() / 2)});
  const Detail long_label{.label = std::string(400000, 'x')};
  std::vector<Event> events(100, {.detail = &long_label, .kind = Kind::allocator});
  for (uint32_t thread = 0; thread < 10000; ++thread) events.push_back({.thread = thread % 3000, .kind = Kind::alloc});
  const Play play = [&](Sink& sink, const auto&) {
    sink.stack({.id = 1, .leaf = 299999}, tree);
    sink.events(events);
  };
  EXPECT_TRUE(decoded(encoded(Encoding::packed, play)).items == items_of(play));
}

// More blocks are live than the model remembers, and they are freed oldest first.
TEST(Packed, ARegularProgramCostsAlmostNothing) {
  constexpr uint64_t blocks = 400000;
  struct Check : EventSink {
    static Event event(uint64_t seq) {
      const uint64_t id = (seq - 1) % blocks + 1;
      const bool frees = seq > blocks;
      return {.seq = seq,
              .operation_id = seq,
              .allocation_id = id,
              .address = 48 * id,
              .old_address = 48 * id,
              .len = 40,
              .old_len = frees ? 40U : 0U,
              .stack_id = frees ? 2U : 1U,
              .kind = frees ? Kind::free : Kind::alloc};
    }
    void events(std::span<const Event> events) override {
      for (const Event& read : events) {
        const Event given = event(read.seq);
        same += std::memcmp(&read, &given, offsetof(Event, wraps)) == 0 ? 1 : 0;
      }
    }
    uint64_t same = 0;
  } check;
  const Sandbox sandbox;
  sandbox.write("f", encoded(Encoding::packed, [](Sink& sink, const auto&) {
                  for (uint64_t seq = 1; seq <= 2 * blocks; ++seq) sink.events(std::array{Check::event(seq)});
                }));
  open_reader(sandbox.path() / "f")->read(check);
  EXPECT_EQ(check.same, 2 * blocks);
  EXPECT_LT(file_size(sandbox.path() / "f"), 2 * blocks / 100);
}

}  // namespace
}  // namespace tinyprof::test
