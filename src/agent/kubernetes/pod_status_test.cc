// Tests the pod statuses that a one-machine cluster cannot be made to produce. tests/interop has
// the rest.
#include "agent/kubernetes/pod_status.h"

#include <google/protobuf/text_format.h>

#include "base/testing.h"

namespace berth::kubernetes {
namespace {

TEST(PodStatus, GivesTheCauseAndWhoseFaultItIs) {
  const struct {
    const char* pod;
    v1::Cause cause;
    bool node_fault;
  } cases[] = {
      {"status {phase: 'Failed' reason: 'Evicted' message: 'The node was low on resource: "
       "memory.'}",
       v1::CAUSE_EVICTED, true},
      {"status {phase: 'Failed' reason: 'Evicted' message: 'Pod ephemeral local storage usage "
       "exceeds the total limit'}",
       v1::CAUSE_EVICTED, false},
      {"status {phase: 'Succeeded' conditions {type: 'DisruptionTarget' status: 'True' reason: "
       "'TerminationByKubelet'}}",
       v1::CAUSE_EVICTED, true},
      {"status {phase: 'Failed' reason: 'OutOfcpu'}", v1::CAUSE_START_FAILED, true},
      {"status {phase: 'Failed' reason: 'Terminated' containerStatuses {state {terminated "
       "{exitCode: 143 startedAt {seconds: 1}}}}}",
       v1::CAUSE_EVICTED, true},
      {"status {phase: 'Failed' containerStatuses {state {terminated {exitCode: 137 reason: "
       "'ContainerStatusUnknown'}}}}",
       v1::CAUSE_EVICTED, true},
      {"status {phase: 'Succeeded' containerStatuses {state {terminated {reason: 'OOMKilled'}}}}",
       v1::CAUSE_OUT_OF_MEMORY, false},
      {"spec {initContainers {name: 's' restartPolicy: 'Always'}} status {phase: 'Succeeded' "
       "initContainerStatuses {name: 's' state {terminated {reason: 'OOMKilled'}}}}",
       v1::CAUSE_EXITED, false},
  };
  for (const auto& one : cases) {
    kube::Pod pod;
    ASSERT_TRUE(google::protobuf::TextFormat::ParseFromString(one.pod, &pod));
    EXPECT_EQ(EndOf(pod).cause(), one.cause) << one.pod;
    EXPECT_EQ(EndOf(pod).node_fault(), one.node_fault) << one.pod;
  }
}

}  // namespace
}  // namespace berth::kubernetes
