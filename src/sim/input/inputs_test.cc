#include "sim/input/inputs.h"

#include "base/strings.h"
#include "base/testing.h"
#include "text/csv.h"

namespace berth::sim {
namespace {

using namespace std::chrono_literals;

const InputFile kCluster = {
    "c.yaml",
    "clusters: [{name: c, nodeTemplates: [{number: 2, totalResources: {resources: {cpu: 4}}}]}]"};
const InputFile kNodes = {"nodes.csv", "sn,cpu_milli,memory_mib,gpu,model\nn0,8000,1024,2,T4\n"};
constexpr const char* kPodsHeader =
    "name,cpu_milli,memory_mib,num_gpu,gpu_milli,gpu_spec,creation_time,deletion_time,scheduled_"
    "time\n";

InputFile Templates(const std::string& lines) {
  std::string text = "queues:\n- name: q\n  jobTemplates:\n";
  for (const std::string_view line : Split(lines, '\n')) {
    text += fmt::format(
        "  - {{requirements: {{resourceRequirements: {{requests: {{cpu: 1}}}}}}, {}}}\n", line);
  }
  return {"w.yaml", text};
}

std::string SwfLine(const std::string& first_nine) {
  return first_nine + " -1 1 1 1 -1 -1 -1 -1 -1\n";
}

Result<Workload> Read(const std::vector<InputFile>& files) {
  return ReadWorkload(files, std::nullopt);
}

TEST(Inputs, ALogsJobHasACpuForEachProcessorAndIsCutAtItsLimit) {
  const std::string log = "; MaxProcs: 8\n" + SwfLine("1 10 0 500 3 -1 -1 4 300") +
                          SwfLine("2 20 0 0 1 -1 -1 1 60") + SwfLine("3\t30 0 7 2 -1 -1 -1 -1");
  const Workload workload = Read({{"log", log}}).value();
  ASSERT_EQ(workload.nodes.size(), 1U);
  EXPECT_EQ(workload.nodes[0].capacity().cpu_millis(), 8000);
  ASSERT_EQ(workload.batches.size(), 2U);
  EXPECT_EQ(workload.batches[0].spec->resources().cpu_millis(), 4000);
  EXPECT_FALSE(workload.batches[0].spec->has_gang());
  EXPECT_EQ(workload.batches[0].run_time.minimum, 300s);
  EXPECT_EQ(workload.batches[1].spec->resources().cpu_millis(), 2000);
  EXPECT_EQ(workload.batches[1].spec->time_limit_ms(), 0);
  EXPECT_THAT(workload.warnings,
              testing::ElementsAre("log: left out 1 job with no run time or no processors"));
}

TEST(Inputs, WithAFileOfNodesALogsJobIsAGang) {
  const InputFile log = {"log", SwfLine("1 0 0 5 4 -1 -1 4 60")};
  for (const Workload& workload : {Read({log, kCluster}).value(), Read({kNodes, log}).value()}) {
    EXPECT_FALSE(workload.processors.has_value());
    EXPECT_EQ(workload.batches.at(0).spec->gang().size(), 4U);
    EXPECT_EQ(workload.batches.at(0).spec->resources().cpu_millis(), 1000);
  }
}

TEST(Inputs, ALogGivesOwnersAndExecutables) {
  const Workload workload = Read({{"log",
                                   "; MaxProcs: 1\n"
                                   "1 0 0 5 1 -1 -1 1 60 -1 1 7 1 42 -1 -1 -1 -1\n"
                                   "2 0 0 5 1 -1 -1 1 60 -1 1 7.0 1 0 -1 -1 -1 -1\n"
                                   "3 0 0 5 1 -1 -1 1 60 -1 1 -1 1 -1 -1 -1 -1 -1\n"}})
                                .value();
  std::vector<std::string> jobs;
  jobs.reserve(workload.batches.size());
  for (const JobBatch& batch : workload.batches) {
    jobs.push_back(
        fmt::format("{},{},{}", batch.owner, batch.spec->name(), batch.spec->main(0).command(0)));
  }
  EXPECT_THAT(jobs, testing::ElementsAre("user7,42,42", "user7,0,0", "unknown,,simulated"));
}

TEST(Inputs, IgnoredLimitsStillCutTheRuns) {
  Workload workload =
      Read({{"log", "; MaxProcs: 1\n" + SwfLine("1 0 0 500 1 -1 -1 1 60")}}).value();
  IgnoreTimeLimits(workload);
  EXPECT_EQ(workload.batches[0].spec->time_limit_ms(), 0);
  EXPECT_EQ(workload.batches[0].run_time.minimum, 60s);
  EXPECT_THAT(workload.warnings, testing::IsEmpty());
  IgnoreTimeLimits(workload);
  EXPECT_THAT(workload.warnings, testing::ElementsAre(testing::HasSubstr("has no effect")));
}

TEST(Inputs, ATableReadsTheSameAsASpreadsheetSavesIt) {
  const std::string saved =
      "\xEF\xBB\xBF\"Name\";GPU_milli;num_gpu;memory_mib;cpu_milli;gpu_spec\r\n\r\n\"a;\"\"b\"\"\";"
      "4.6E+02;1;1;500.0;T4|P100\r\n;;;;;\r\n";
  const Workload workload = Read({kNodes, {"pods.csv", saved}}).value();
  ASSERT_EQ(workload.batches.size(), 1U);
  EXPECT_EQ(workload.batches[0].name, "a;\"b\"");
  EXPECT_EQ(Resources::From(workload.batches[0].spec->resources()),
            (Resources{500, kMiB, {}, 460}));
  EXPECT_EQ(workload.batches[0].spec->constraints().affinity(0).rules(0).values_size(), 2);
}

TEST(Inputs, ArmadasSchedulingFileSetsTheClassesWhereverItIsNamed) {
  const InputFile config = {"s.yaml",
                            "priorityClasses: {low: {priority: 5, preemptible: "
                            "true}}\ndefaultPriorityClassName: low\nmaxQueueLookback: 5"};
  const Workload workload =
      Read({Templates(
                "number: 6, gangCardinality: 3, repeat: {numTimes: 2, period: {seconds: 3600}}"),
            kCluster, config})
          .value();
  EXPECT_TRUE(workload.policy.classes.at("low").preemptible);
  ASSERT_EQ(workload.batches.size(), 2U);
  EXPECT_EQ(workload.batches[1].spec->priority_class(), "low");
  EXPECT_EQ(workload.batches[1].count, 2);
  EXPECT_EQ(workload.batches[1].submit_time, 1h);
  EXPECT_THAT(workload.warnings, testing::ElementsAre(testing::HasSubstr("maxQueueLookback")));
}

TEST(Inputs, ABadLineGetsItsNumberAndTheCause) {
  const auto pods = [](const char* line) {
    return InputFile{"pods.csv", std::string(kPodsHeader) + line};
  };
  const std::pair<std::vector<InputFile>, const char*> cases[] = {
      {{{"l", "; MaxProcs: 2\n\n1 2 3\n"}}, "l:3: the line has 3 columns, and the format 18"},
      {{{"l", SwfLine("1 0 0 x 1 -1 -1 1 60")}}, "l:1: column 4: 'x' is not a number"},
      {{{"l", SwfLine("1 0 0 1e99 1 -1 -1 1 60")}}, "l:1: column 4: it is more than 100 years"},
      {{{"l", SwfLine("1 0 0 5 1 -1 -1 1 60")}}, "l: the header has no MaxProcs"},
      {{{"l", "; MaxProcs: 1000001\n"}}, "l: MaxProcs is above the limit of 1000000"},
      {{{"l", SwfLine("1 0 0 5 1 -1 -1 1e99 60")}},
       "l:1: the job has more than the limit of 1000000 "},
      {{kNodes, {"l", SwfLine("1 0 0 5 1 -1 -1 100001 60")}},
       "l:1: the job has more than the limit of 100000 "},
      {{kNodes, pods("p,-1,1,0,0,,0,1,0")}, "pods.csv:2: cpu_milli: '-1' is not a whole number"},
      {{kNodes, pods("p,1,1,1,1500,,0,1,0")},
       "pods.csv:2: gpu_milli: '1500' is not a whole number from 0 to 1000"},
      {{kNodes, pods("p,1,1,0,0,,5,1,5")}, "pods.csv:2: the pod is deleted before it starts"},
      {{kNodes, pods("p,1,1,0,0,,0,1,0,extra")},
       "pods.csv:2: the line has 10 cells, and the header 9"},
      {{kNodes, pods("Total,1,1,0,0,,0,1,0")}, "pods.csv:2: 'Total' looks like a total"},
      {{{"n.csv", "sn,cpu_milli,memory_mib,gpu\nTotal,1,1,0\n"}}, "n.csv:2: 'Total' looks like a"},
      {{kNodes}, "the files have no jobs"},
      {{{"e", " \n"}}, "e: the file is empty"},
      {{{"j.yaml", "command: x"}}, "j.yaml:1: this is none of"},
      {{Templates("number: 1")}, "the files have no nodes"},
      {{kCluster, Templates("numbr: 1")},
       "w.yaml:4: queues[0].jobTemplates[0].numbr: unknown key; did you mean 'number'?"},
      {{kCluster, Templates("number: 5, gangCardinality: 2")},
       "w.yaml:4: queues[0].jobTemplates[0]: number is not a multiple"},
      {{kCluster, Templates("id: a\nid: a")},
       "w.yaml:5: queues[0].jobTemplates[1]: another template has the id 'a'"},
      {{kCluster, Templates("dependencies: [x]")},
       "w.yaml:4: queues[0].jobTemplates[0].dependencies[0]: no template has the id 'x'"},
      {{kCluster, Templates("id: a, dependencies: [b]\nid: b, dependencies: [a]")},
       "w.yaml:4: queues[0].jobTemplates[0]: its dependencies form a cycle"},
      {{kCluster, Templates("number: 9999999, repeat: {numTimes: 9}")},
       "w.yaml:4: queues[0].jobTemplates[0]: there are more than the limit"}};
  for (const auto& [files, error] : cases)
    EXPECT_THAT(ErrorOf(Read(files)), testing::StartsWith(error));
}

TEST(Csv, ACellIsNeverAFormula) {
  EXPECT_EQ(CsvCell("plain"), "plain");
  EXPECT_EQ(CsvCell("a,\"b\""), "\"a,\"\"b\"\"\"");
  EXPECT_EQ(CsvCell("=1+1"), "\"'=1+1\"");
}

}  // namespace
}  // namespace berth::sim
