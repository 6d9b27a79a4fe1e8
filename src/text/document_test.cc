#include "text/document.h"

#include "base/testing.h"
#include "text/field.h"

namespace berth {
namespace {

std::string Flatten(const Value& value) {
  if (value.kind == Value::Kind::kNull) return "null";
  if (value.kind == Value::Kind::kScalar) return "'" + value.text + "'";
  std::vector<std::string> parts;
  parts.reserve(value.children.size());
  for (const Value* child : value.children) parts.push_back(Flatten(*child));
  return fmt::format("({})", fmt::join(parts, " "));
}

std::string Read(std::string_view text) {
  const auto file = ParseDocuments("f.yaml", text);
  if (!file.ok()) return ErrorOf(file);
  return Flatten({.kind = Value::Kind::kList, .children = (*file)->documents});
}

TEST(Document, ScalarsKeepTheirSpelling) {
  EXPECT_EQ(Read("[no, 1.10, 010, 1:30:00, ~, 'null']"),
            "(('no' '1.10' '010' '1:30:00' null 'null'))");
}

TEST(Document, ReadsJsonWithTabsAndEscapes) {
  EXPECT_EQ(Read("{\n\t\"a\":\t\"\\ud83d\\ude00\\/\\\\ud83d\",\n\t\"b\":[1]\n}\n"),
            "(('a' '😀/\\ud83d' 'b' ('1')))");
}

TEST(Document, EmptyDocumentsArePassedOver) {
  EXPECT_EQ(Read("---\na: 1\n---\n# nothing\n---\nb: 2\n...\n"), "(('a' '1') ('b' '2'))");
}

TEST(Document, JoinedFilesMayEachHaveAByteOrderMark) {
  EXPECT_EQ(Read("\uFEFFa: 1\n\uFEFF---\nb: 2\n"), "(('a' '1') ('b' '2'))");
}

TEST(Document, WrittenKeysWinOverMergedOnes) {
  EXPECT_EQ(Read("- &base {a: 1, b: 2}\n- {<<: *base, a: 3}"),
            "((('a' '1' 'b' '2') ('a' '3' 'b' '2')))");
}

TEST(Document, ErrorsNameTheLine) {
  EXPECT_EQ(Read("a: 1\nb: 2\na: 3"), "f.yaml:3: the key 'a' appears twice");
  EXPECT_EQ(Read("a: &self [*self]"), "f.yaml:1: there is no anchor 'self'");
  EXPECT_THAT(Read("a:\n\tb: 1"),
              testing::AllOf(testing::StartsWith("f.yaml:2:"), testing::HasSubstr("not tabs")));
  EXPECT_THAT(Read("a: 1\nb: \x01"), testing::StartsWith("f.yaml:2:"));
}

TEST(Document, ErrorsNameWhatPastingLeftBehind) {
  EXPECT_THAT(Read("a:\u00A01\nb: 2"), testing::HasSubstr("line 1 has a no-break space"));
  EXPECT_THAT(Read("```yaml\na: 1\n```"), testing::HasSubstr("Markdown fence on line 1"));
  EXPECT_THAT(Read("// a\n{\n  \"b\": 1\n}"), testing::HasSubstr("the comment on line 1 with #"));
}

TEST(Document, ErrorsSayWhichValuesNeedQuotes) {
  EXPECT_THAT(Read("every: @daily"), testing::HasSubstr("starts with @ in quotes"));
  EXPECT_THAT(Read("every: */5 * * * *"), testing::HasSubstr("starts with * in quotes"));
  EXPECT_THAT(Read("every: * * * * *"), testing::HasSubstr("starts with * in quotes"));
  EXPECT_THAT(Read("command: echo a: b"), testing::HasSubstr("holds ': ' in quotes"));
}

TEST(Document, NestingAndAliasesHaveLimits) {
  EXPECT_EQ(Read(std::string(1'000'000, '[')), "f.yaml:1: nesting is deeper than the limit of 64");
  std::string bomb = "a0: &a0 x\n";
  for (int i = 1; i < 60; ++i) bomb += fmt::format("a{0}: &a{0} [*a{1}, *a{1}]\n", i, i - 1);
  EXPECT_THAT(Read(bomb),
              testing::HasSubstr("with its aliases expanded, the file is over the limit"));
}

TEST(Field, AnErrorNamesTheFileTheLineAndThePath) {
  const auto file = ParseDocuments("f.yaml", "jobs:\n  - Clean_Env: x\n  - memroy: [1]\n").value();
  const auto jobs = Field::DocumentsOf(*file)[0].Members().value()[0].Items().value();
  std::string text;
  const Field::Keys keys = {{"clean-env", Into(text)}, {"memory", Into(text)}};
  ASSERT_OK(jobs[0].Read(keys));
  EXPECT_EQ(text, "x");
  EXPECT_EQ(ErrorOf(jobs[1].Read(keys)),
            "f.yaml:3: jobs[1].memroy: unknown key; did you mean 'memory'?");
  EXPECT_EQ(ErrorOf(jobs[1].Read({{"memroy", Into(text)}})),
            "f.yaml:3: jobs[1].memroy: expected one value, but found a list");
}

}  // namespace
}  // namespace berth
