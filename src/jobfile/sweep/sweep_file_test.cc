#include "jobfile/sweep/sweep_file.h"

#include <sys/mman.h>
#include <unistd.h>

#include "base/testing.h"

namespace berth {
namespace {

// Returns the table's values joined by "|", or else the error without the file's name.
std::string ReadSweep(std::string_view text, SweepFile file = {SweepFile::Kind::kRows}) {
  const int memory = memfd_create("sweep", 0);
  EXPECT_EQ(write(memory, text.data(), text.size()), std::ssize(text));
  file.path = fmt::format("/proc/self/fd/{}", memory);
  std::vector<std::string> warnings;
  const Result<v1::Table> table = ReadSweepFile(file, warnings);
  close(memory);
  return table.ok() ? fmt::to_string(fmt::join(table->values(), "|"))
                    : ErrorOf(table).substr(file.path.size());
}

TEST(SweepFile, OrdinaryTablesAreRead) {
  const std::pair<const char*, const char*> cases[] = {
      {"a,b\n1,2\na,b\n3,4\n", "1|2|3|4"},
      {"a,b\n1,2\n\uFEFFA,B\n3,4\n", "1|2|3|4"},
      {"seed\n1\nseed\n2\n", "1|2"},
      {"x\nfoo;bar\n", "foo;bar"},
      {"cmd\ncd a; make\ncd b; make\n", "cd a; make|cd b; make"},
      {"model,rate\nsmall,auto\nlarge,0.1\n", "small|auto|large|0.1"},
      {"model,rate\na,0.1\nb,cosine\nc,0.2\n", "a|0.1|b|cosine|c|0.2"},
      {"model,rate\na,cosine\na,0.1\n", "a|cosine|a|0.1"},
      {"model,seed\na,1\nb,2\nc,3\n", "a|1|b|2|c|3"},
      {"pool,k\nmax,2\nsum,2\nmean,2\n", "max|2|sum|2|mean|2"},
      {"film,year\nUp,2009\nTotal Recall,1990\n", "Up|2009|Total Recall|1990"},
      {"loss\nlocal\ntotal\n", "local|total"},
      {"x1,x2\n1,2\n", "1|2"},
      {"sample,r1,r2\ns1,a.fq,b.fq\ns2,c.fq\n", "s1|a.fq|b.fq|s2|c.fq|"},
      {"Sepal.Length,file.name\n5.1,a.txt\n", "5.1|a.txt"},
      {"model\nbert\nfacebook/opt\n", "bert|facebook/opt"},
      {"layers,n\n\"(64,64)\",1\n\"64,128\",2\n", "(64,64)|1|64,128|2"},
      {"chromosome\n1\n2\nX\n", "1|2|X"},
      {"colour\n#fff\n#000\n", "#fff|#000"},
      {"#id,n\na,1\n", "a|1"},
      {"full name\nAda Lovelace\n", "Ada Lovelace"},
      {"\ta\tb\n0\tx\t1\n", "x|1"},
      {"a,b\r\r\nx,y\r\r\nz,w\r\r\n", "x|y|z|w"},
  };
  for (const auto& [text, values] : cases) EXPECT_EQ(ReadSweep(text), values) << text;
}

TEST(SweepFile, WhatMayNotBeAJobIsRefusedUnlessItIsTakenAsItIs) {
  const std::pair<const char*, const char*> cases[] = {
      {"model,rate\nsmall,1\nlarge,2\nTotal,3\n", ":4: 'Total,3' looks like a total"},
      {"model,rate\nsmall,1\nSubtotal:,1\nlarge,2\n", ":3: 'Subtotal:,1' looks like a total"},
      {"model,n,note\nsmall,1,\nTOTAL,1,of all\n", ":3: 'TOTAL,1,of all' looks like a total"},
      {"rate,model\n1,small\n2,large\n3,Sum\n", ":4: '3,Sum' looks like a total"},
      {"model,rate\nsmall,1\nlarge,2\n,3\n", ":4: ',3' looks like a total"},
      {"model,rate\nsmall,1\nlarge,2\nAverage,1.5\n", ":4: 'Average,1.5' looks like a total"},
      {"size,time\n(GB),(s)\n4,10\n", ":2: '(GB),(s)' looks like a header or a row of units"},
      {"name,time\n,ms\na,10\n", ":2: ',ms' looks like a header or a row of units"},
      {"name,time\n,-\na,10\n", ":2: ',-' looks like a remark"},
      {"Project,Alpha\nmodel,rate\nsmall,0.1\n", ":2: 'model,rate' looks like a header"},
      {"Project,Alpha\nBy,Ada\nsample,file\nx,a.fq\n", ":3: 'sample,file' looks like a header"},
      {"a,b\n1,2\nc,d\n3,4\n", ":3: 'c,d' looks like a header"},
      {"a,b\nx,y\nb,a\n", ":3: 'b,a' looks like the header in another order"},
      {"Runs\nmodel;rate\nsmall;1\n", ":1: 'Runs' looks like a title"},
      {"model rate\nsmall 0.1\n", ":1: 'model rate' looks like several columns"},
      {"s1,a.fq\ns2,b.fq\n", ":1: the file seems to have no header"},
      {"ada,a.xyz\nbob,b.xyz\n", ":1: the file seems to have no header"},
      {"small,adam\nsmall,sgd\n", ":1: the file seems to have no header"},
      {"small,-1\nlarge,2\n", ":1: the file seems to have no header"},
      {"a,b\nx,1\n#y,2\n", ":3: '#y,2' looks like a comment"},
      {"a,b\nx,1\nMade by Ada,\n", ":3: 'Made by Ada,' looks like a remark"},
      {"a,b,c\nx,1,2\ny,1\n", ":3: the line has 2 cells, and the header 3"},
      {"a;b\nx;0,5\n", ":2: '0,5' may have a decimal comma"},
      {"a,b\nx,#N/A\ny,1\n", ":2: '#N/A' is a spreadsheet's error"},
  };
  for (const auto& [text, error] : cases) {
    EXPECT_THAT(ReadSweep(text), testing::StartsWith(error));
    EXPECT_THAT(ReadSweep(text, {.kind = SweepFile::Kind::kRows, .as_is = true}),
                testing::Not(testing::StartsWith(":")));
  }
}

TEST(SweepFile, AFenceAndAnEmptyFileAreCalledSo) {
  EXPECT_EQ(ReadSweep("```csv\na,b\n1,2\n```\n"), ":1: remove the Markdown fence");
  EXPECT_EQ(ReadSweep(""), " has no lines");
}

TEST(SweepFile, ColumnsCanBeNamedApart) {
  const SweepFile file{.kind = SweepFile::Kind::kRows, .columns = {"sample", "reads"}};
  EXPECT_EQ(ReadSweep("s1;a.fq\ns2;b.fq\n", file), "s1|a.fq|s2|b.fq");
  EXPECT_THAT(ReadSweep("name,file\ns1,a.fq\n", file),
              testing::StartsWith(":1: 'name,file' looks"));
}

TEST(SweepFile, ACommentAmongLinesIsRefused) {
  EXPECT_THAT(ReadSweep("a\n\n# b\n", {}), testing::StartsWith(":3: '# b' looks like a comment"));
  EXPECT_EQ(ReadSweep("a\n\n# b\n", {.as_is = true}), "a|# b");
  EXPECT_EQ(ReadSweep("s1,a.fq\nTotal\n", {}), "s1,a.fq|Total");
}

}  // namespace
}  // namespace berth
