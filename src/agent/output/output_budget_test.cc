#include "agent/output/output_budget.h"

#include "base/testing.h"

namespace berth {
namespace {

class OutputBudgetTest : public testing::Test {
 protected:
  OutputBudgetTest() { Reopen(); }

  void Reopen() { budget_.emplace(folder_.path(), OutputLimits{.budget_bytes = 1 * kMiB}); }
  Path FileOf(uint64_t number) const {
    return OutputFile(folder_.path(), {{number, 0}, 1}, Stream::kStdout);
  }

  // Simulates a run that writes `bytes` and ends.
  void Print(uint64_t number, const std::string& owner, int64_t bytes) {
    OutputWriter writer(FileOf(number));
    int64_t limit = INT64_MAX;
    OutputBudget::Entry entry(*budget_, {{number, 0}, 1}, owner,
                              [&](int64_t most) { return KeepWithin(limit = most, writer); });
    while (writer.written() < bytes) {
      writer.Append(std::string(4 * kKiB, 'x'));
      entry.Update(KeepWithin(limit, writer));
    }
    entry.Close();
  }

  int64_t Kept(uint64_t number) const {
    int64_t kept = 0;
    for (OutputPiece piece; !(piece = *ReadOutputFile(FileOf(number), piece.next)).data.empty();)
      kept += piece.missing == 0 ? std::ssize(piece.data) : 0;
    return kept;
  }

  ScratchFolder folder_;
  std::optional<OutputBudget> budget_;
};

TEST_F(OutputBudgetTest, AFloodThatHasEndedMakesRoomForOthersEvenAfterARestart) {
  Print(1, "careless", 900 * kKiB);
  EXPECT_EQ(Kept(1), 900 * kKiB);
  Reopen();
  Print(2, "careful", 400 * kKiB);
  EXPECT_EQ(Kept(2), 400 * kKiB);
  EXPECT_LT(Kept(1), 600 * kKiB);
  EXPECT_GT(Kept(1), 0);
}

TEST_F(OutputBudgetTest, ManySmallRunsCostTheirOwnerTheOldest) {
  Print(1, "careful", 200 * kKiB);
  int64_t kept = 0;
  for (uint64_t number = 2; number < 300; ++number) Print(number, "careless", 8 * kKiB);
  for (uint64_t number = 1; number < 300; ++number) kept += Kept(number);
  EXPECT_LE(kept, 1 * kMiB);
  EXPECT_EQ(Kept(1), 200 * kKiB);
  EXPECT_EQ(Kept(2), 0);
  EXPECT_EQ(Kept(299), 8 * kKiB);
}

}  // namespace
}  // namespace berth
