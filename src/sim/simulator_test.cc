#include "sim/simulator.h"

#include "base/testing.h"
#include "sim/input/inputs.h"
#include "sim/output/outputs.h"

namespace berth::sim {
namespace {

using namespace std::chrono_literals;

void NoProgress(int64_t /*done*/, int64_t /*all*/) {}

Workload WorkloadOf(const std::vector<InputFile>& files) {
  return ReadWorkload(files, std::nullopt).value();
}

// On one node of 4 CPUs. A template can refer to *one, which asks for 1 CPU.
Workload OnFourCpus(const std::string& queues) {
  return WorkloadOf({{"f", R"(
clusters: [{name: c, nodeTemplates: [{number: 1, totalResources: {resources: {cpu: 4, memory: 4Gi}}}]}]
workflowManagerDelayDistribution: {minimum: 1m}
---
queues:
- {name: unused, jobTemplates: [{requirements: &one {resourceRequirements: {requests: {cpu: 1}}}}]}
)" + queues}});
}

std::vector<double> Starts(const Outcome& outcome) {
  std::vector<double> starts;
  starts.reserve(outcome.jobs.size());
  for (const JobOutcome& job : outcome.jobs) starts.push_back(Seconds(job.started));
  return starts;
}

TEST(Simulator, ALogIsBackfilledAndSummarized) {
  std::string log = "; MaxProcs: 4\n";
  // Number, submit time, run time, processors and limit. The third would delay the second.
  for (const auto& [number, submit, run, size, limit] :
       std::vector<std::array<int, 5>>{{1, 0, 100, 2, 100},
                                       {2, 1, 100, 4, 100},
                                       {3, 2, 50, 2, 200},
                                       {4, 3, 50, 2, 60},
                                       {5, 4, 1, 9, 1}}) {
    log += fmt::format("{} {} 0 {} -1 -1 -1 {} {} -1 1 1 1 -1 -1 -1 -1 -1\n", number, submit, run,
                       size, limit);
  }
  const Workload workload = WorkloadOf({{"log", log}});
  const Outcome outcome = Simulate(workload, std::nullopt, NoProgress).value();
  EXPECT_THAT(Starts(outcome), testing::ElementsAre(0, 100, 200, 3, 0));
  EXPECT_THAT(outcome.warnings,
              testing::ElementsAre(testing::HasSubstr(
                  "refused 1 job; the first: log:6: this job could never start")));

  const v1::SimulationSummary summary = Summarize(workload, outcome);
  EXPECT_EQ(summary.succeeded(), 4);
  EXPECT_EQ(summary.span_seconds(), 250);
  EXPECT_EQ(summary.waits().longest_seconds(), 198);
  EXPECT_DOUBLE_EQ(summary.mean_bounded_slowdown(), (1 + 1.99 + 4.96 + 1) / 4);
  EXPECT_DOUBLE_EQ(summary.utilisation().cpu(), 0.8);
}

TEST(Simulator, ALogsUsersShareAMillionProcessorsEqually) {
  std::string log = "; MaxProcs: 1000000\n";
  for (const int user : {1, 1, 1, 2})
    log += fmt::format("1 0 0 100 -1 -1 -1 500000 100 -1 1 {} 1 -1 -1 -1 -1 -1\n", user);
  const Workload workload = WorkloadOf({{"log", log}});
  const Outcome outcome = Simulate(workload, std::nullopt, NoProgress).value();
  EXPECT_THAT(Starts(outcome), testing::ElementsAre(0, 100, 100, 0));
  const v1::SimulationSummary summary = Summarize(workload, outcome);
  EXPECT_EQ(summary.nodes(), 1'000'000);
  EXPECT_DOUBLE_EQ(summary.utilisation().cpu(), 1);
  EXPECT_THAT(MakeOutputs(workload, outcome, summary).at("jobs.csv"),
              testing::HasSubstr("\n1,0,default,1,500000,"));
}

TEST(Simulator, PreemptedWorkIsCountedAndSubmittedAgain) {
  const Workload workload = OnFourCpus(R"(
- {name: a, jobTemplates: [{number: 4, requirements: *one, priorityClassName: armada-preemptible, runtimeDistribution: {minimum: 1h}}]}
- {name: b, jobTemplates: [{number: 2, requirements: *one, earliestSubmitTime: 10m, runtimeDistribution: {minimum: 5m}}]})");
  const Outcome outcome = Simulate(workload, std::nullopt, NoProgress).value();
  EXPECT_THAT(Starts(outcome), testing::ElementsAre(0, 0, 900, 900, 600, 600));
  const v1::SimulationSummary summary = Summarize(workload, outcome);
  EXPECT_EQ(summary.preemptions(), 2);
  EXPECT_EQ(summary.preempted_cpu_seconds(), 1200);
  EXPECT_EQ(summary.fairness_error(), 0);
}

TEST(Simulator, AQueueThatCannotGetItsShareShowsAsAFairnessError) {
  const Workload workload = OnFourCpus(R"(
- {name: a, jobTemplates: [{number: 4, requirements: *one, runtimeDistribution: {minimum: 100s}}]}
- {name: b, jobTemplates: [{number: 4, requirements: *one, earliestSubmitTime: 20s, runtimeDistribution: {minimum: 100s}}]})");
  // Half of the node is in the wrong hands for 80 s of 200.
  EXPECT_NEAR(
      Summarize(workload, Simulate(workload, std::nullopt, NoProgress).value()).fairness_error(),
      0.2, 1e-9);
}

TEST(Simulator, ATemplateFollowsThoseThatItDependsOnUntilTheTimeIsUp) {
  const Workload workload = OnFourCpus(R"(
- name: q
  jobTemplates:
  - {id: first, number: 5, requirements: *one, runtimeDistribution: {minimum: 1m}}
  - {number: 1, requirements: *one, dependencies: [first], earliestSubmitTimeFromDependencyCompletion: 30s})");
  EXPECT_EQ(Simulate(workload, std::nullopt, NoProgress)->jobs.back().started, 150s);
  EXPECT_EQ(Simulate(workload, 100s, NoProgress)->jobs.back().state,
            JobOutcome::State::kUnsubmitted);
}

TEST(Simulator, OnlyTheSeedChangesTheOutputs) {
  Workload workload = OnFourCpus(
      "- {name: q, jobTemplates: [{number: 50, requirements: *one, runtimeDistribution: {tailMean: "
      "1m}}]}");
  const auto outputs = [&] {
    const Outcome outcome = Simulate(workload, std::nullopt, NoProgress).value();
    return MakeOutputs(workload, outcome, Summarize(workload, outcome));
  };
  const auto first = outputs();
  EXPECT_TRUE(outputs() == first);
  ++workload.seed;
  EXPECT_NE(outputs().at("jobs.csv"), first.at("jobs.csv"));
}

TEST(Simulator, AFillOffersJobsUntilTheyHaveAskedForEnough) {
  Workload workload =
      WorkloadOf({{"n", "sn,cpu_milli,memory_mib,gpu\na,8000,1024,2\nb,8000,1024,2"},
                  {"p", "name,cpu_milli,memory_mib,num_gpu,gpu_milli\np,1000,1,1,400"}});
  const Outcome outcome = Fill(workload, 1.3, NoProgress).value();
  const v1::SimulationSummary summary = Summarize(workload, outcome);
  EXPECT_EQ(summary.started(), 8);
  EXPECT_EQ(summary.refused(), 5);
  EXPECT_DOUBLE_EQ(summary.allocated_at_end().gpu(), 0.8);
}

}  // namespace
}  // namespace berth::sim
