#include "agent/kubernetes/manifest.h"

#include "base/testing.h"
#include "pod/armada_job.h"
#include "text/proto_json/dialects.h"

namespace berth::kubernetes {
namespace {

class ManifestTest : public testing::Test {
 protected:
  ManifestTest() {
    node_.set_name("n");
    node_.mutable_kubernetes()->add_namespaces()->set_name("default");
    launch_.set_ulid(Ulid({7, 3}, FromMicros(1'000'000)));
    launch_.mutable_id()->set_run(2);
    launch_.set_memory_bytes(kGiB);
  }

  // `fields` are further members of the pod spec.
  v1::JobSpec& Submit(const std::string& fields = "") {
    api::JobSubmitRequestItem item;
    BERTH_CHECK(
        ParseGoJson(
            "",
            R"({"podSpec": {)" + fields +
                R"("containers": [{"image": "i", "resources": {"limits": {"licence": 1}}}]}})",
            item)
            .ok());
    *launch_.mutable_spec() = *FromArmadaJob(item, /*with_deadline=*/false);
    launch_.mutable_spec()->set_queue("ml/vision");
    return *launch_.mutable_spec();
  }

  Result<kube::Pod> Make() const { return MakePod(launch_, node_, {}, "mark"); }

  v1::NodeSpec node_;
  agent::Launch launch_;
};

TEST_F(ManifestTest, APodNamesItsRun) {
  Submit();
  EXPECT_EQ(RunOf(*Make()), (RunId{{7, 3}, 2}));
  EXPECT_EQ(Make()->metadata().labels().at("armada_queue_id"), "ml_vision");
}

TEST_F(ManifestTest, APodGetsWhatTheSchedulerCountedApartFromFloatingResources) {
  Submit();
  launch_.set_memory_bytes(2 * kGiB);
  const kube::ResourceRequirements resources = Make()->spec().containers(0).resources();
  EXPECT_EQ(resources.requests().at("memory").string(), "2Gi");
  EXPECT_EQ(resources.limits().at("memory").string(), "2Gi");
  EXPECT_FALSE(resources.limits().contains("licence"));
}

TEST_F(ManifestTest, TheAgentDoesNotTakeTheSpecsWordForWhatThePodAsks) {
  Submit(R"("hostPID": true,)").clear_privileges();
  EXPECT_ERROR(Make(), "no --allow host-namespaces");
  Submit().set_kubernetes_namespace("kube-system");
  EXPECT_ERROR(Make(), "'kube-system' is not open to queue 'ml/vision'");
  node_.mutable_kubernetes()->add_namespaces()->set_name("*");
  Submit().set_kubernetes_namespace("..");
  EXPECT_ERROR(Make(), "no namespace can be called");
}

}  // namespace
}  // namespace berth::kubernetes
