#include "text/options.h"

#include "base/testing.h"

namespace berth {
namespace {

using testing::ElementsAre;

class OptionsTest : public testing::Test {
 protected:
  Result<Flags> Parse(const std::vector<std::string>& words, Operands operands = Operands::kLast) {
    ASSIGN_OR_RETURN(Flags flags, ParseFlags(options_, words, operands));
    RETURN_IF_ERROR(flags.ApplyTo(options_));
    return flags;
  }

  std::string name_ = "unset";
  int64_t priority_ = 0;
  bool quiet_ = false;
  Options options_ = {{"name", "NAME", "", Store(name_), "-J"},
                      {"priority", "N", "", Store(priority_, Between(-9, 9))},
                      {"quiet", "", "", Store(quiet_), "-q"}};
};

TEST_F(OptionsTest, TakesEverySpellingOfAFlag) {
  ASSERT_OK(Parse({"--name=a", "-q", "--priority", "-5"}));
  EXPECT_EQ(name_, "a");
  EXPECT_EQ(priority_, -5);
  EXPECT_TRUE(quiet_);
  ASSERT_OK(Parse({"-Jb", "--name", "[c,d]"}));
  EXPECT_EQ(name_, "[c,d]");
  EXPECT_THAT(Parse({"--name=", "x"})->operands, ElementsAre("x"));
  EXPECT_EQ(name_, "");
}

TEST_F(OptionsTest, LeavesAnotherProgramsWordsAlone) {
  const std::vector<std::string> command = {
      "ls", "-q", "--", "--name=", "", "++", "--bad", "[a,b]"};
  EXPECT_EQ(Parse(command)->operands, command);
  std::vector<std::string> separated = command;
  separated.insert(separated.begin(), "--");
  EXPECT_EQ(Parse(separated)->operands, command);
  EXPECT_TRUE(Parse(separated)->separated);
  EXPECT_FALSE(quiet_);
}

TEST_F(OptionsTest, FindsFlagsAmongOperands) {
  EXPECT_THAT(Parse({"1", "-q", "2"}, Operands::kAnywhere)->operands, ElementsAre("1", "2"));
  EXPECT_TRUE(quiet_);
}

TEST_F(OptionsTest, NamesTheFlagThatIsWrong) {
  EXPECT_ERROR(Parse({"--priorty", "1"}), "unknown flag '--priorty'; did you mean '--priority'?");
  EXPECT_ERROR(Parse({"--priority", "10"}), "--priority: '10' is not a whole number from -9 to 9");
  EXPECT_ERROR(Parse({"--name"}), "--name needs a value");
  for (const char* next : {"--quiet", "-q", "--", "--priority=1"}) {
    EXPECT_ERROR(Parse({"--name", next, "x"}), "--name needs a value");
  }
  ASSERT_OK(Parse({"--name=--quiet"}));
  EXPECT_ERROR(Parse({"--quiet=loud"}), "--quiet takes no value");
}

}  // namespace
}  // namespace berth
