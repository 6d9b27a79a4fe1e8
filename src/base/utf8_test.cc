#include "base/utf8.h"

#include "base/strings.h"
#include "base/testing.h"

namespace berth {
namespace {

using std::literals::operator""s;

TEST(Utf8, EveryWayOfSavingAFileReadsAlike) {
  for (const std::string& bytes : {"a\né\n"s, "\xEF\xBB\xBF"s + "a\r\né\r\n", "a\ré\r"s,
                                   "\xFF\xFE"s + "a\0\r\0\n\0\xE9\0\n\0"s,
                                   "\xFE\xFF\0"s + "a\0\n\0\xE9\0\n"s, "a\n\uFEFFé\n"s}) {
    EXPECT_EQ(DecodeTextFile(bytes).value_or("error"), "a\né\n") << Printable(bytes);
  }
}

TEST(Utf8, OtherBytesAreRefusedWithTheirLine) {
  EXPECT_ERROR(DecodeTextFile("ok\ncaf\xE9\n"), "2: this is not UTF-8");
  EXPECT_ERROR(DecodeTextFile("ok\n\nx\0"s), "3: this is not UTF-8");
  EXPECT_ERROR(DecodeTextFile("\xFF\xFE"s + "a\0b"s), "1: this is not UTF-16");
  EXPECT_ERROR(DecodeTextFile("a\0\n\0"s), "1: this is not UTF-8");
  EXPECT_ERROR(DecodeTextFile("a\rb\r\xED\xA0\x80"), "3: this is not UTF-8");
}

TEST(Utf8, AFileWithACodePointBeyondUnicodeIsRefused) {
  EXPECT_ERROR(DecodeTextFile("\xF4\x90\x80\x80"), "1: this is not UTF-8");
}

TEST(Utf8, EachInvalidByteIsReplaced) { EXPECT_EQ(ToValidUtf8("é\xE2\x82!"), "é\uFFFD\uFFFD!"); }

TEST(Utf8, ACutSplitsNoCharacter) {
  EXPECT_EQ(Utf8Prefix("a€b", 3), "a");
  EXPECT_EQ(Utf8Prefix("a€b", 4), "a€");
  EXPECT_EQ(Shorten("a\0\xFF\xFF"s, 5), "a\uFFFD");
}

TEST(Utf8, ConvertsToAndFromSurrogatePairs) {
  EXPECT_TRUE(ToUtf16("é😀") == u"é😀");
  EXPECT_EQ(DecodeSurrogatePair(0xD83D, 0xDE00), 0x1F600U);
  EXPECT_EQ(DecodeSurrogatePair(0xDE00, 0xD83D), std::nullopt);
}

}  // namespace
}  // namespace berth
