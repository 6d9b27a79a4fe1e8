#include "agent/kubernetes/log_cursor.h"

#include <random>

#include "base/testing.h"

namespace berth::kubernetes {
namespace {

std::string Stamp(int64_t nanos) {
  return fmt::format("2026-03-01T14:00:{:02}.{:09}Z ", nanos / 1'000'000'000,
                     nanos % 1'000'000'000);
}

TEST(LogCursor, OverlappingFetchesGiveEachLineOnce) {
  for (unsigned seed = 1; seed <= 50; ++seed) {
    std::minstd_rand random(seed);
    std::vector<std::pair<int64_t, std::string>> log;
    std::string want;
    std::string got;
    const LogCursor::Sink sink = [&](std::string_view text, Time /*written*/) { got += text; };
    LogCursor cursor;
    for (int64_t now = 1; log.size() < 60;) {
      now += std::array{0, 1, 1000, 400'000'000}[random() % 4];
      log.emplace_back(now, random() % 20 == 0 ? std::string(300'000, 'x') + "\n"
                                               : fmt::format("line {}\n", log.size()));
      want += log.back().second;
      if (random() % 3 != 0 && log.size() < 60) continue;

      LogCursor restarted;
      restarted.Restore(cursor.Save());
      cursor = restarted;
      std::string answer;
      for (const auto& [time, text] : log) {
        if (Stamp(time).substr(0, 19) >= cursor.Since().substr(0, 19)) answer += Stamp(time) + text;
      }
      cursor.BeginFetch();
      for (size_t at = 0, size = 1; at < answer.size(); at += size, size = 1 + random() % 5000)
        cursor.Read(std::string_view(answer).substr(at, size), sink);
    }
    EXPECT_TRUE(got == want) << "seed " << seed;
  }
}

TEST(LogCursor, AnUnfinishedLineWaitsAndTheKubeletsOwnWordsAreDropped) {
  std::string got;
  const LogCursor::Sink sink = [&](std::string_view text, Time /*written*/) { got += text; };
  LogCursor cursor;
  cursor.Read(Stamp(1) + "one\n" + Stamp(2) + "tw", sink);
  EXPECT_EQ(got, "one\n");
  cursor.BeginFetch();
  cursor.Read(Stamp(1) + "one\n" + Stamp(2) + "two", sink);
  cursor.Finish(sink);
  cursor.BeginFetch();
  cursor.Read("unable to retrieve container logs", sink);
  cursor.Finish(sink);
  EXPECT_EQ(got, "one\ntwo");
}

TEST(LogCursor, ARotationIsMarked) {
  std::string got;
  const LogCursor::Sink sink = [&](std::string_view text, Time /*written*/) { got += text; };
  LogCursor cursor;
  cursor.Read(Stamp(1) + "one\n", sink);
  cursor.BeginFetch();
  cursor.Read(Stamp(9) + "nine\n", sink);
  EXPECT_THAT(got, testing::MatchesRegex("one\n.*may be missing.*\nnine\n"));
}

}  // namespace
}  // namespace berth::kubernetes
