#include "agent/host/keeper/journal.h"

#include "base/testing.h"

namespace berth {
namespace {

constexpr RunId kRunning{{1, 0}, 1};
constexpr RunId kEnded{{2, 0}, 1};
constexpr RunId kForgotten{{3, 0}, 1};

class JournalTest : public testing::Test {
 protected:
  JournalTest() {
    journal_.SetCgroups({"/cgroup"});
    EXPECT_TRUE(journal_.Flush());
    for (const RunId run : {kRunning, kEnded, kForgotten}) journal_.Add(run, "ulid");
    agent::Report report;
    *report.mutable_id() = ToMessage(kEnded);
    report.mutable_end()->set_exit_code(3);
    journal_.Update(report);
    journal_.Forget(kForgotten);
    EXPECT_TRUE(journal_.Flush());
  }

  ScratchFolder folder_;
  Path file_ = folder_.path() / "journal";
  Journal journal_{file_, "boot"};
};

TEST_F(JournalTest, ASuccessorKnowsAllThatItsPredecessorHeld) {
  const Journal next(file_, "boot");
  EXPECT_EQ(next.id(), journal_.id());
  EXPECT_THAT(next.cgroups(), testing::ElementsAre("/cgroup"));
  EXPECT_EQ(next.runs().size(), 2U);
  EXPECT_FALSE(next.runs().at(kRunning).report().has_end());
  EXPECT_EQ(next.runs().at(kEnded).report().end().exit_code(), 3);
}

TEST_F(JournalTest, AfterARebootItKeepsTheExitsButIsNotTrustedToBeWhole) {
  const Journal next(file_, "another boot");
  EXPECT_NE(next.id(), journal_.id());
  EXPECT_THAT(next.cgroups(), testing::IsEmpty());
  EXPECT_EQ(next.runs().at(kEnded).report().end().exit_code(), 3);
}

TEST_F(JournalTest, ATornEndIsNotTrustedEither) {
  std::filesystem::resize_file(file_, std::filesystem::file_size(file_) - 1);
  const Journal next(file_, "boot");
  EXPECT_NE(next.id(), journal_.id());
  EXPECT_TRUE(next.runs().contains(kEnded));
}

TEST_F(JournalTest, DoesNotGrowWithTheRunsThatItHasForgotten) {
  for (uint32_t index = 0; index < 20'000; ++index) {
    journal_.Add({{9, index}, 1}, std::string(1000, 'x'));
    journal_.Forget({{9, index}, 1});
    ASSERT_TRUE(journal_.Flush());
  }
  EXPECT_LT(std::filesystem::file_size(file_), 5 * kMiB);
  EXPECT_EQ(Journal(file_, "boot").runs().size(), 2U);
}

}  // namespace
}  // namespace berth
