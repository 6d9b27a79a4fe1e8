#include "agent/output/output_files.h"

#include "base/testing.h"

namespace berth {
namespace {

class OutputFilesTest : public testing::Test {
 protected:
  std::string ReadFrom(int64_t offset) const {
    const OutputPiece piece = ReadOutputFile(file_, offset).value();
    return piece.data.empty() ? "" : piece.data + ReadFrom(piece.next);
  }
  std::string LastLines(uint32_t lines) const {
    return ReadFrom(FindLastLines(file_, lines).value());
  }

  ScratchFolder folder_;
  Path file_ = OutputFile(folder_.path(), {{4812, 17}, 1}, Stream::kStdout);
  std::optional<OutputWriter> writer_{file_};
};

TEST_F(OutputFilesTest, ASilentRunMakesNoFile) {
  writer_.reset();
  EXPECT_FALSE(Exists(file_));
  EXPECT_EQ(ReadFrom(0), "");
}

TEST_F(OutputFilesTest, DropsWidenOneGapBetweenTheHeadAndTheTail) {
  writer_->Append("head0123456789tail");
  writer_->Drop(4, 6);
  writer_->Drop(4, 4);
  EXPECT_EQ(writer_->kept(), 8);
  EXPECT_EQ(ReadFrom(0), "head\n[berth: 10B of output not kept]\ntail");
  EXPECT_EQ(ReadFrom(12), "\n[berth: 2B of output not kept]\ntail");
  EXPECT_EQ(LastLines(5), "tail");
}

TEST_F(OutputFilesTest, WhatCouldNotBeWrittenIsMarked) {
  ASSERT_OK(ReplaceFile(folder_.path() / "output", "a file in the way"));
  writer_->Append("lost");
  std::filesystem::remove(folder_.path() / "output");
  writer_->Append("kept");
  EXPECT_EQ(ReadFrom(0), "\n[berth: 4B of output not kept]\nkept");
}

TEST_F(OutputFilesTest, FindsTheLastLines) {
  const std::string long_line = std::string(200'000, 'x') + "\n";
  writer_->Append("a\n" + long_line + "c\n");
  EXPECT_EQ(LastLines(0), "");
  EXPECT_EQ(LastLines(1), "c\n");
  EXPECT_EQ(LastLines(2), long_line + "c\n");
  writer_->Append("d");
  EXPECT_EQ(LastLines(2), "c\nd");
  EXPECT_EQ(LastLines(9), ReadFrom(0));
}

TEST_F(OutputFilesTest, KeepsTheSecondInWhichEachByteWasWritten) {
  const auto at = [](double seconds) { return FromMicros(static_cast<int64_t>(seconds * 1e6)); };
  writer_.emplace(file_, at(10));
  writer_->Append("aa", at(10.5));
  writer_->Append("bb", at(12.25));
  writer_->Append("cc", at(12.75));
  writer_->Append("dd", at(15));
  EXPECT_EQ(ReadFrom(FindOutputSince(file_, at(12.9)).value()), "bbccdd");
  EXPECT_EQ(ReadFrom(FindOutputSince(file_, at(13)).value()), "dd");
  EXPECT_EQ(ReadFrom(FindOutputSince(file_, at(16)).value()), "");
  EXPECT_TRUE(ReadTimeMarks(file_, 0, 2).empty());
  const std::vector<TimeMark> marks = ReadTimeMarks(file_, 5, 8);
  ASSERT_EQ(marks.size(), 2U);
  EXPECT_EQ(marks[0].time_us, Micros(at(12.25)));
  EXPECT_EQ(marks[1].offset, 6);
}

TEST_F(OutputFilesTest, TheSweepSparesRunningAndRecentRuns) {
  const Duration hour = std::chrono::hours(1);
  writer_->Append("x");
  SweepOutput(folder_.path(), WallNow() + hour);
  writer_.reset();
  SweepOutput(folder_.path(), WallNow() - hour);
  EXPECT_TRUE(Exists(file_));
  SweepOutput(folder_.path(), WallNow() + hour);
  EXPECT_FALSE(Exists(file_.parent_path()));
}

}  // namespace
}  // namespace berth
