#include "scheduler/node_filter.h"

#include <algorithm>

namespace berth::scheduler {

std::vector<std::vector<Site*>> GroupByLabel(std::span<Site* const> sites,
                                             const std::string& label) {
  std::map<std::string_view, std::vector<Site*>> by_value;
  for (Site* site : sites) {
    if (const auto value = LabelOf(site->spec(), label)) by_value[*value].push_back(site);
  }
  std::vector<std::vector<Site*>> groups;
  groups.reserve(by_value.size());
  for (auto& [value, group] : by_value) groups.push_back(std::move(group));
  return groups;
}

const std::vector<std::vector<Site*>>& NodeFilter::Domains(const std::string& pool,
                                                           const std::string& label) {
  const auto [entry, is_new] = domains_.try_emplace({pool, label});
  const auto nodes = pools_.find(pool);
  if (is_new && nodes != pools_.end()) entry->second = GroupByLabel(nodes->second.sites, label);
  return entry->second;
}

void NodeFilter::Add(Site& site) {
  has_.resize(std::max<size_t>(has_.size(), site.id() + 1));
  if (!Admits(site.spec(), *needs_) || !Offers(site.capacity(), *needs_)) return;
  has_[site.id()] = 1;
  Nodes& nodes = pools_[site.described->pool];
  nodes.sites.insert(std::ranges::lower_bound(nodes.sites, site.id(), {}, &Site::id), &site);
  if (++nodes.sizes[site.capacity()] == 1) ++version_;
  domains_.clear();
}

void NodeFilter::Remove(const Site& site) {
  if (std::exchange(has_[site.id()], 0) == 0) return;
  Nodes& nodes = pools_.at(site.described->pool);
  nodes.sites.erase(std::ranges::lower_bound(nodes.sites, site.id(), {}, &Site::id));
  if (--nodes.sizes.at(site.capacity()) == 0) {
    nodes.sizes.erase(site.capacity());
    ++version_;
  }
  domains_.clear();
}

std::shared_ptr<NodeFilter> NodeFilters::For(const std::shared_ptr<const Requirements>& needs) {
  if (const auto known = filters_.find(needs->filter_key); known != filters_.end()) {
    return known->second;
  }
  // Some unused ones are kept, because making one visits every node.
  if (filters_.size() >= sweep_at_) {
    absl::erase_if(filters_, [](const auto& entry) { return entry.second.use_count() == 1; });
    sweep_at_ = 2 * filters_.size() + 64;
  }
  auto filter = std::make_shared<NodeFilter>(needs);
  for (const auto& site : sites_) filter->Add(*site);
  return filters_[needs->filter_key] = filter;
}

void NodeFilters::Add(Site& site) {
  for (auto& [key, filter] : filters_) filter->Add(site);
}

void NodeFilters::Remove(const Site& site) {
  for (auto& [key, filter] : filters_) filter->Remove(site);
}

}  // namespace berth::scheduler
