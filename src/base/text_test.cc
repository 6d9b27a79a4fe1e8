#include "base/text.h"

#include <array>

#include "base/testing.h"

namespace berth {
namespace {

using std::literals::operator""s;

TEST(Text, EveryWayOfSavingAFileReadsAlike) {
  for (const std::string& bytes : {"a\né\n"s, "\xEF\xBB\xBF"s + "a\r\né\r\n", "a\ré\r"s,
                                   "\xFF\xFE"s + "a\0\r\0\n\0\xE9\0\n\0"s,
                                   "\xFE\xFF\0"s + "a\0\n\0\xE9\0\n"s, "a\n\uFEFFé\n"s}) {
    EXPECT_EQ(DecodeTextFile(bytes).value_or("error"), "a\né\n") << Printable(bytes);
  }
}

TEST(Text, OtherBytesAreRefusedWithTheirLine) {
  EXPECT_ERROR(DecodeTextFile("ok\ncaf\xE9\n"), "2: this is not UTF-8");
  EXPECT_ERROR(DecodeTextFile("ok\n\nx\0"s), "3: this is not UTF-8");
  EXPECT_ERROR(DecodeTextFile("\xFF\xFE"s + "a\0b"s), "1: this is not UTF-16");
  EXPECT_ERROR(DecodeTextFile("a\0\n\0"s), "1: this is not UTF-8");
  EXPECT_ERROR(DecodeTextFile("a\rb\r\xED\xA0\x80"), "3: this is not UTF-8");
}

TEST(Text, PrintableTextCannotDriveATerminal) {
  EXPECT_EQ(Printable("é\x1b[2J\n\xC2\x9B\xFF"), "é\\x1b[2J\\n\\xc2\\x9b\\xff");
  EXPECT_EQ(Printable("a\xE2\x80"s + "\xAE" + "b"), "a\\u202eb");
  EXPECT_EQ(Printable("a\tb\r\n", "\n\t"), "a\tb\\x0d\n");
}

TEST(Text, OnlyCloseWordsAreSuggested) {
  constexpr std::array<std::string_view, 3> kKnown = {"memory", "time", "queue"};
  EXPECT_EQ(Suggestion("memroy", kKnown), "; did you mean 'memory'?");
  EXPECT_EQ(Suggestion("timeout", kKnown), "; did you mean 'time'?");
  EXPECT_EQ(Suggestion("colour", kKnown), "");
  constexpr std::array<std::string_view, 2> kFlags = {"--json", "--cpus"};
  EXPECT_EQ(Suggestion("--cron", kFlags), "");
  EXPECT_EQ(Suggestion("--jsno", kFlags), "; did you mean '--json'?");
}

}  // namespace
}  // namespace berth
