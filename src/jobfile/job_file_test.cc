#include "jobfile/job_file.h"

#include "base/testing.h"

namespace berth {
namespace {

using testing::ElementsAre;

// An Armada file whose pod spec, in flow style, is on line 4.
std::string Armada(const std::string& pod) {
  return "queue: q\njobSetId: s\njobs:\n- podSpec: {" + pod + "}\n";
}

v1::JobSpec OnlyJob(const std::string& text) {
  const Result<JobDrafts> drafts = ReadJobFile("f", text);
  EXPECT_EQ(ErrorOf(drafts), "(no error)");
  EXPECT_EQ(drafts.value().jobs.size(), 1U);
  return drafts->jobs[0].spec;
}

TEST(JobFile, JobsStartFromTheSettingsAboveThem) {
  const JobDrafts drafts = ReadJobFile("f", R"(
jobs:
  - command: [echo, 010]
    env: {B: 2}
  - command: ls | wc
    memory: 1G
memory: 4G
env: [A=1]
---
command: last
)")
                               .value();
  ASSERT_EQ(drafts.jobs.size(), 3U);
  const v1::JobSpec& first = drafts.jobs[0].spec;
  const v1::JobSpec& second = drafts.jobs[1].spec;
  EXPECT_THAT(first.main(0).command(), ElementsAre("echo", "010"));
  EXPECT_THAT(first.main(0).env(), ElementsAre("A=1", "B=2"));
  EXPECT_EQ(first.resources().memory_bytes(), 4 * kGiB);
  EXPECT_THAT(second.main(0).command(), ElementsAre("/bin/sh", "-c", "ls | wc"));
  EXPECT_THAT(second.main(0).env(), ElementsAre("A=1"));
  EXPECT_EQ(second.resources().memory_bytes(), kGiB);
  EXPECT_EQ(drafts.jobs[1].where, "f:5: jobs[1]");
  EXPECT_EQ(drafts.jobs[2].spec.resources().memory_bytes(), 0);
}

TEST(JobFile, PlacementFlagsAndPodSpecsSayTheSame) {
  const v1::JobSpec own = OnlyJob(R"(
command: x
gpus: A100:2
class: urgent
select: [zone=a, 'rack!=r1,r2', disks>3]
tolerate: [spot, 'team=ml:NoSchedule']
)");
  const v1::JobSpec pod = OnlyJob(Armada(R"(
    containers: [{image: i, resources: {limits: {nvidia.com/gpu: 2}}}], priorityClassName: urgent,
    nodeSelector: {zone: a, gpu-model: A100},
    tolerations: [{key: spot, operator: Exists}, {key: team, value: ml, effect: NoSchedule}],
    affinity: {nodeAffinity: {requiredDuringSchedulingIgnoredDuringExecution: {nodeSelectorTerms: [
      {matchExpressions: [{key: rack, operator: NotIn, values: [r1, r2]},
                          {key: disks, operator: Gt, values: [3]}]}]}}})"));
  EXPECT_EQ(own.constraints().affinity(0).rules_size(), 2);
  v1::Constraints written = pod.constraints();
  written.mutable_tolerations()->DeleteSubrange(2, 2);  // Armada's defaults.
  EXPECT_EQ(own.constraints().DebugString(), written.DebugString());
  EXPECT_EQ(own.priority_class(), pod.priority_class());
  EXPECT_EQ(own.resources().gpu_millis(), 2000);
  EXPECT_EQ(pod.resources().gpu_millis(), 2000);
}

TEST(JobFile, APreferenceIsAListOrNone) {
  EXPECT_THAT(OnlyJob("command: x\ngang: 2\nprefer: [zone, rack]").gang().preferred_labels(),
              ElementsAre("zone", "rack"));
  const v1::JobSpec spec =
      OnlyJob("gang: 2\nprefer: rack\nprefer-wait: 1h\njobs: [{command: x, prefer: none}]");
  EXPECT_EQ(spec.gang().ShortDebugString(), "size: 2");
}

TEST(JobFile, SettingsOfAGangSayThatTheyNeedOne) {
  for (const std::string line :
       {"prefer: rack", "uniform: rack", "spread: true", "prefer-wait: 1m"}) {
    EXPECT_ERROR(ReadJobFile("f", "command: x\n" + line),
                 "--" + line.substr(0, line.find(':')) + " needs --gang N");
  }
}

TEST(JobFile, ArmadasAnnotationsMakeAGangWhosePreemptionIsFinal) {
  const std::string job =
      Armada("containers: [{image: i}]") + "  annotations:\n    armadaproject.io/gangId: g\n";
  EXPECT_ERROR(ReadJobFile("f", job), "a gang also needs");
  const v1::JobSpec spec = OnlyJob(job + "    armadaproject.io/gangCardinality: '2'\n");
  EXPECT_EQ(spec.gang().ShortDebugString(), R"(id: "g" size: 2 independent: true)");
  EXPECT_TRUE(spec.preemption_is_final());
}

TEST(JobFile, ErrorsNameTheFileTheLineAndTheField) {
  const std::pair<std::string, const char*> cases[] = {
      {"", "f: the file has no jobs"},
      {"{}", "f:1: a job needs a command"},
      {"just words", "f:1: expected keys and values, but found 'just words'"},
      {"command: x\nqueue:\n", "f:2: queue: the value is missing"},
      {"command: x\ncpus: -1", "f:2: cpus: '-1' is negative"},
      {"command: x\nmemory: 4", "f:2: memory: '4' has no unit; write 4M or 4G"},
      {"jobs:\n- command: x\n- comand: x",
       "f:3: jobs[1].comand: unknown key; did you mean 'command'?"},
      {"command: [a, [b]]", "f:1: command[1]: expected one value, but found a list"},
      {"command: x\narray: 1-99999999999", "f:2: array: an index or step is above the limit"},
      {"kind: Queue\nname: q", "f:1: this describes a queue, not jobs; use 'berth queue create -f"},
      {Armada(""), "f:4: jobs[0].podSpec: containers: a pod needs one"},
      {Armada("containers: [{command: [x]}]"),
       "f:4: jobs[0].podSpec.containers[0]: image: a container needs one"},
      {Armada("containers: [{image: i, resources: {limits: {memory: 1GB}}}]"),
       "f:4: jobs[0].podSpec.containers[0].resources.limits.memory: '1GB' is not a Kubernetes "
       "quantity"},
      {Armada("containers: [{image: i, resources: {limits: {cpu: 2}, requests: {cpu: 1}}}]"),
       "f:4: jobs[0].podSpec.containers[0].resources.requests.cpu: the request and the limit "
       "differ"},
      {Armada("containers: [{image: i}], tolerations: [{operator: Equal}]"),
       "f:4: jobs[0].podSpec.tolerations[0]: key: the operator Equal needs one"},
      {"command: x\ngpus: 1.5", "f:2: gpus: '1.5' is not a number of GPUs"},
      {"command: x\nselect: disks>many", "f:2: select: 'disks>many' is not one of"},
      {Armada("contaners: []"),
       "f:4: jobs[0].podSpec.contaners: unknown key; did you mean 'containers'?"}};
  for (const auto& [text, error] : cases) {
    EXPECT_THAT(ErrorOf(ReadJobFile("f", text)), testing::StartsWith(error));
  }
}

TEST(JobFile, ReadsNumbersAsJsonWritersSpellThem) {
  const v1::JobSpec spec =
      OnlyJob(R"({"command": "x", "cpus": 5E-01, "priority": 3.0, "time": null})");
  EXPECT_EQ(spec.resources().cpu_millis(), 500);
  EXPECT_EQ(spec.priority(), 3);
  EXPECT_EQ(spec.time_limit_ms(), 0);
}

TEST(JobFile, SharedSettingsCannotMultiplyPastTheLimit) {
  std::string text = "command: " + std::string(kMiB, 'x') + "\njobs:\n";
  for (int i = 0; i < 10'000; ++i) text += "- {}\n";
  EXPECT_ERROR(ReadJobFile("f", text), "jobs[63]: the jobs up to here are over the limit");
}

TEST(ArmadaFile, APodNeedsTheSumOfItsContainersOrItsLargestInitContainer) {
  const v1::JobSpec spec =
      OnlyJob(Armada("activeDeadlineSeconds: 9, "
                     "initContainers: [{image: i, resources: {limits: {cpu: 100m, memory: 3G}}}], "
                     "containers: [{image: i, resources: {requests: {cpu: 0.5, memory: 64Mi, "
                     "x.io/y: 2}}}, {image: i}]"));
  EXPECT_EQ(spec.resources().cpu_millis(), 1500);
  EXPECT_EQ(spec.resources().memory_bytes(), 3'000'000'000);
  EXPECT_EQ(spec.resources().named().at("x.io/y"), 2);
  EXPECT_EQ(spec.time_limit_ms(), 9000);
  EXPECT_EQ(spec.grace_ms(), 1000);
  EXPECT_EQ(spec.queue(), "q");
  EXPECT_EQ(spec.job_set(), "s");
}

TEST(ArmadaFile, WhatWouldChangeTheResultOnAHostNeedsKubernetes) {
  const v1::JobSpec spec = OnlyJob(
      Armada("volumes: [{name: v, secret: {}}], containers: [{image: i, env: [{name: A, valueFrom: "
             "{secretKeyRef: {key: k}}}]}]"));
  EXPECT_THAT(spec.needs_kubernetes(), ElementsAre("secret volume", "valueFrom"));
}

TEST(ArmadaFile, WhatReachesBeyondThePodIsAPrivilege) {
  const std::pair<std::string, std::string> cases[] = {
      {"volumes: [{name: v, hostPath: {path: /}}]", "host-paths"},
      {"volumes: [{name: v, gitRepo: {repository: r}}]", "host-paths"},
      {"hostPID: true", "host-namespaces"},
      {"hostIPC: true", "host-namespaces"},
      {"initContainers: [{image: i, startupProbe: {tcpSocket: {host: h}}}]", "host-namespaces"},
      {"hostNetwork: true", "host-namespaces"},
      {"initContainers: [{image: i, ports: [{hostPort: 80}]}]", "host-namespaces"},
      {"initContainers: [{image: i, securityContext: {privileged: true}}]", "privileged"},
      {"initContainers: [{image: i, securityContext: {capabilities: {add: [cap_sys_admin]}}}]",
       "privileged"},
      {"ephemeralContainers: [{image: i, securityContext: {procMount: Unmasked}}]", "privileged"},
      {"securityContext: {seccompProfile: {type: Unconfined}}", "privileged"},
      {"securityContext: {seLinuxOptions: {type: spc_t}}", "privileged"},
      {"securityContext: {sysctls: [{name: kernel.msgmax}]}", "privileged"},
      {"serviceAccountName: admin", "service-account=admin"},
      {"serviceAccount: admin", "service-account=admin"},
      {"serviceAccountName: default", ""},
      {"volumes: [{name: v, emptyDir: {}}]", ""},
      {"initContainers: [{image: i, securityContext: {capabilities: {add: [CHOWN]}}}]", ""},
  };
  for (const auto& [fields, privileges] : cases) {
    const v1::JobSpec spec = OnlyJob(Armada(fields + ", containers: [{image: i}]"));
    EXPECT_EQ(fmt::to_string(fmt::join(spec.privileges(), " ")), privileges) << fields;
  }
}

TEST(ArmadaFile, VariablesExpandAsInKubernetes) {
  const v1::JobSpec spec = OnlyJob(
      Armada("containers: [{image: i, env: [{name: A, value: a}, {name: B, value: '$(A)b'}], "
             "command: ['$(B)'], args: ['$$(B)', '$(C)', '$(( 1 + 2 ))', '$A', '$(']}]"));
  EXPECT_THAT(spec.main(0).command(),
              ElementsAre("ab", "$(B)", "$(C)", "$(( 1 + 2 ))", "$A", "$("));
}

TEST(ArmadaFile, PriorityIsTurnedRoundAndWhatHasNoEffectIsNamed) {
  const JobDrafts drafts =
      ReadJobFile("f",
                  "JOBS: [{priority: 2.6, namespace: n, PodSpecs: [{containers: "
                  "[{image: i, ports: [{containerPort: 1}]}]}]}]")
          .value();
  EXPECT_EQ(drafts.jobs[0].spec.priority(), -3);
  EXPECT_THAT(drafts.warnings, ElementsAre("f: without effect on a host: namespace, ports"));
}

}  // namespace
}  // namespace berth
