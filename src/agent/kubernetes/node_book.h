#pragma once

#include <map>
#include <set>

#include "base/text.h"
#include "berth/agent/agent.pb.h"
#include "compat/kubernetes/objects.pb.h"
#include "pod/pod_spec.h"

namespace berth::kubernetes {

// The nodes of a cluster as berth sees them: what each has, less what pods of others hold.
class NodeBook {
 public:
  // See Settings.
  explicit NodeBook(v1::NodeSpec like) : like_(std::move(like)) {}

  void SetNode(const kube::Node& node);
  void RemoveNode(const std::string& uid);
  // Only for those that are not berth's.
  void SetPod(const kube::Pod& pod);
  void RemovePod(const std::string& uid);

  // As of the last TakeChanges. Null if there is none.
  const v1::NodeSpec* Find(const std::string& name) const;
  std::vector<v1::NodeSpec> All() const;

  bool may_have_changes() const { return !touched_.empty(); }
  std::vector<agent::NodeChange> TakeChanges();

 private:
  struct Load {
    int64_t pods = 0;
    Resources requests;
  };
  struct Known {
    std::string uid;
    v1::NodeSpec whole;
  };

  void Count(const std::string& node, const Resources& requests, int sign);

  v1::NodeSpec like_;
  StringMap<Known> nodes_;  // By name.
  StringMap<Load> loads_;
  StringMap<std::pair<std::string, Resources>> pods_;  // By uid.
  std::set<std::string> touched_;
  std::map<std::string, v1::NodeSpec> told_;
};

}  // namespace berth::kubernetes
