// The names of threads, as they are recorded. The program is fixtures/figures/named_threads.c.
#include "runner/events/thread_names.h"

#include <map>

#include "tests/support/analyzing.h"

namespace tinyprof::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

class NamedThreads : public Analyzing {
 protected:
  using MibByName = std::map<nlohmann::json, uint64_t>;

  NamedThreads() { build("named_threads"); }

  [[nodiscard]] MibByName taken(const std::string& flags = "") const {
    MibByName sizes;
    for (const auto& row : rows("top r --by bytes --group thread-name --match ^take$ --top 99 " + flags, "top_site"))
      sizes[row.at("thread_name")] = row.at("value").get<uint64_t>() >> 20;
    return sizes;
  }

  const MibByName every_way{{"named_threads", 2},   {"after", 3}, {"prctl", 4},  {"second", 13}, {"early", 7},
                            {"longer than is ", 6}, {"late", 11}, {"parent", 9}, {"request", 40}};
};

TEST_F(NamedThreads, EachWayOfNamingIsSeenPreloadedSampledAndStandalone) {
  // A block of 256 intervals is always sampled, and weighs its own size.
  for (const std::string how :
       {"tinyprof-run --force --preload -o r --", "tinyprof-run --force --preload --sample 4K -o r --",
        "rm -r r; TINY_PROFILE_ALLOCATIONS_PATH=r LD_PRELOAD=$BUILD/lib/tinyprof/libtinyprof.so"}) {
    SCOPED_TRACE(how);
    box.must(how + " ./named_threads ways");
    EXPECT_EQ(taken(), every_way);
    for (const auto& [name, mib] : every_way)
      EXPECT_EQ(taken("--thread '^" + name.get<std::string>() + "$'"), (MibByName{{name, mib}}));
  }
}

TEST_F(NamedThreads, AGatePassesForAThreadThatNeverAllocates) {
  record_as("r", "./named_threads ways");
  EXPECT_EQ(analyze("check r --thread silent --thread waiting --max-calls 0").status, 0);
  EXPECT_EQ(analyze("check r --thread request --max-calls 39").status, 1);
  EXPECT_EQ(analyze("check r --thread request --max-calls 40").status, 0);
}

TEST_F(NamedThreads, AForkInheritsItsNameAndAnExecTakesTheProgramsName) {
  record_as("r", "./named_threads children");
  EXPECT_EQ(taken(), (MibByName{{"boss", 11}, {"child", 4}, {"named_threads", 16}}));
  EXPECT_EQ(taken("--thread child"), (MibByName{{"child", 4}}));
}

TEST_F(NamedThreads, APidNamespaceChangesNothing) {
  record_as("r", "unshare -Urpf ./named_threads selves");
  EXPECT_EQ(taken(), (MibByName{{"after", 3}, {"parent", 9}}));
}

TEST_F(NamedThreads, TheProgramGetsTheSameResultsAsNatively) {
  EXPECT_EQ(box.must("tinyprof-run --preload -o r -- ./named_threads results"), box.must("./named_threads results"));
}

TEST_F(NamedThreads, ANameThatAFilterHidesIsUnknownAndFailsAGate) {
  box.must("tinyprof-run --preload -o r -- ./named_threads confined");
  EXPECT_EQ(taken(), (MibByName{{nullptr, 9}, {"late", 11}}));
  EXPECT_EQ(overview("r")["integrity"], "complete");
  const Outcome gate = analyze("check r --thread late --max-peak 1G");
  EXPECT_EQ(gate.status, 1);
  EXPECT_THAT(gate.out, HasSubstr("--allow UnknownThreadNames"));
}

TEST_F(NamedThreads, ResidentMappingsOfOneStackGoToTheThreadsThatMadeThem) {
  record_as("r", "./named_threads mappers aa bbbbbb");
  EXPECT_EQ(taken("--by resident --at exit --match ^mapper$"), (MibByName{{"aa", 2}, {"bbbbbb", 6}}));
  EXPECT_EQ(rows("top r --by resident --at exit --thread aa", "top").at(0)["total"], 2 << 20);
}

class ThreadNameNotes : public testing::Test, ledger::Sink {
 protected:
  using Cause = protocol::ThreadNameMessage::Cause;

  void begin(uint32_t serial, protocol::ThreadName name) {
    names_.take({.cause = Cause::inherited, .serial = serial, .name = name}, 7);
  }
  void rename(uint32_t serial, protocol::ThreadName name) {
    names_.take({.cause = Cause::renamed, .id = 7, .serial = serial, .name = name}, 1);
  }
  // Those about thread 7.
  std::vector<std::string> notes() {
    stream_.send();
    return notes_;
  }

 private:
  void executable(const Digest& /*sha256*/) override {}
  void coverage(const ledger::Coverage& /*coverage*/) override {}
  void stack(const ledger::Stack& /*stack*/, const ledger::FrameTree& /*tree*/) override {}
  void events(std::span<const ledger::Event> events) override {
    for (const ledger::Event& event : events) {
      const auto note = nlohmann::json::parse(event.detail->note.json);
      if (note["thread"] == 7) notes_.push_back(note["how"].get<std::string>() + " " + note["name"].get<std::string>());
    }
  }

  std::vector<std::string> notes_;
  runner::EventStream stream_{*this};
  runner::ThreadNames names_{stream_};
};

TEST_F(ThreadNameNotes, ANameGoesToItsOwnThreadAndNotToAnotherOfTheSameId) {
  begin(1, {"first"});
  rename(2, {"second"});  // Before that thread begins, and after it has read its name.
  rename(1, {"too late"});
  begin(2, {"stale"});
  rename(3, {"never begins"});
  begin(4, {"fourth"});
  rename(4, {"last"});
  EXPECT_THAT(notes(), ElementsAre("inherited first", "named second", "inherited fourth", "renamed last"));
}

}  // namespace
}  // namespace tinyprof::test
