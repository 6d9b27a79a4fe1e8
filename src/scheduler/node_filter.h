#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/text.h"
#include "scheduler/site.h"

namespace berth::scheduler {

// The nodes that some requirements admit, whatever their size and load. Labels and taints are
// looked at once for each node, and never while a job is being placed.
class NodeFilter {
 public:
  // Nodes of one pool.
  struct Nodes {
    std::vector<Site*> sites;
    std::map<Resources, int64_t> sizes;  // How many have each capacity.
  };

  explicit NodeFilter(std::shared_ptr<const Requirements> needs) : needs_(std::move(needs)) {}

  bool Has(NodeId node) const { return has_[node] != 0; }
  // By the name of the pool.
  const std::map<std::string, Nodes>& pools() const { return pools_; }
  // Rises when a size appears in a pool, or goes.
  uint64_t version() const { return version_; }

  // The nodes of a pool for each value of a label, in the order of the values.
  const std::vector<std::vector<Site*>>& Domains(const std::string& pool, const std::string& label);

  void Add(Site& site);
  void Remove(const Site& site);

 private:
  std::shared_ptr<const Requirements> needs_;
  std::vector<uint8_t> has_;
  std::map<std::string, Nodes> pools_;
  std::map<std::pair<std::string, std::string>, std::vector<std::vector<Site*>>> domains_;
  uint64_t version_ = 1;
};

// Keeps one filter for all requirements that admit the same nodes.
class NodeFilters {
 public:
  // `sites` is every node, and must outlive this.
  explicit NodeFilters(const std::vector<std::unique_ptr<Site>>& sites) : sites_(sites) {}

  std::shared_ptr<NodeFilter> For(const std::shared_ptr<const Requirements>& needs);

  // A node leaves before its description changes, and joins after.
  void Add(Site& site);
  void Remove(const Site& site);

 private:
  const std::vector<std::unique_ptr<Site>>& sites_;
  StringMap<std::shared_ptr<NodeFilter>> filters_;
  size_t sweep_at_ = 0;
};

// Groups nodes by their value of a label, and leaves out those without it.
std::vector<std::vector<Site*>> GroupByLabel(std::span<Site* const> sites,
                                             const std::string& label);

}  // namespace berth::scheduler
