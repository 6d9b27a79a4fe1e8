#include "base/strings.h"

#include <array>

#include "base/testing.h"

namespace berth {
namespace {

using std::literals::operator""s;

TEST(Strings, PrintableTextCannotDriveATerminal) {
  EXPECT_EQ(Printable("é\x1b[2J\n\xC2\x9B\xFF"), "é\\x1b[2J\\n\\xc2\\x9b\\xff");
  EXPECT_EQ(Printable("a\xE2\x80"s + "\xAE" + "b"), "a\\u202eb");
  EXPECT_EQ(Printable("a\tb\r\n", "\n\t"), "a\tb\\x0d\n");
}

TEST(Strings, OnlyCloseWordsAreSuggested) {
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
