// The share trees of a view, for readers.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "berth/v1/scheduling.pb.h"
#include "model/view.h"
#include "scheduler/fairshare/tree.h"

namespace berth {

// Rebuilds every pool's tree from the scheduler's snapshot, and computes its fair shares. That
// takes time in proportion to the queues and users. It keeps nothing of the view.
class ShareTree {
 public:
  // All are dominant shares of the pool, from 0 to 1.
  struct Shares {
    double actual = 0;
    double past = 0;
    double fair = 0;
    double by_weight = 0;  // Its part by weight alone, among the siblings that have work.
    double demanded = 0;   // What its running and waiting jobs would have together.
    double usable = 0;     // As much of that as its quotas and cordons allow.
  };

  struct Node : ShareTreeNode<Node> {
    bool IsCordoned() const { return cordoned; }

    ShareKey key;
    bool cordoned = false;
    Shares shares;
  };

  explicit ShareTree(const View& view);

  // Null if that queue or user has never had work in the pool.
  const Node* Find(const ShareKey& key) const;
  // The node, or else its lowest ancestor that exists. Null only for a pool that does not exist.
  const Node* FindNearest(ShareKey key) const;

  // These two give zeros for a node that does not exist.
  Shares SharesOf(const ShareKey& key) const;
  // For a queue, or with `user` for one of its users.
  v1::ShareStatus Of(const std::string& pool, const std::string& queue,
                     const std::string& user = "") const;

  // The pools in which the queue has work that runs or could run.
  std::vector<std::string> PoolsOf(const std::string& queue) const;

 private:
  Node& Insert(const ShareKey& key);
  void LinkUserTotals(Node& account);

  std::map<std::string, Node> roots_;
  std::map<ShareKey, Node*> nodes_;
};

}  // namespace berth
