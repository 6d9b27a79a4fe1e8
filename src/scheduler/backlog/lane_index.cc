#include "scheduler/backlog/lane_index.h"

#include <algorithm>

namespace berth::scheduler {
namespace {

constexpr size_t kBranchSize = 32;

template <class Entries>
auto EntryFor(Entries& entries, const JobOrderKey& key) {
  return std::ranges::lower_bound(entries, key, std::less(), &LaneIndex::Entry::key);
}

template <class Item>
std::vector<Item> TakeUpperHalf(std::vector<Item>& items) {
  const auto middle = items.begin() + std::ssize(items) / 2;
  std::vector<Item> upper(std::make_move_iterator(middle), std::make_move_iterator(items.end()));
  items.erase(middle, items.end());
  return upper;
}

bool Matches(const FitVector& need, bool untried, const LaneIndex::Query& query) {
  return (untried || query.rooms.Covers(need)) && need.IsWithin(query.limit);
}

}  // namespace

std::vector<LaneIndex::Branch>::iterator LaneIndex::ChildFor(Branch& branch,
                                                             const JobOrderKey& key) {
  auto& children = branch.children;
  return std::ranges::upper_bound(children.begin() + 1, children.end(), key, std::less(),
                                  &Branch::least) -
         1;
}

void LaneIndex::Summarize(Branch& branch) {
  branch.needs.Clear();
  branch.is_loose = false;
  branch.untried = 0;
  for (const Entry& entry : branch.entries) {
    branch.needs.Add(entry.need);
    branch.untried += entry.untried ? 1 : 0;
  }
  for (const Branch& child : branch.children) {
    for (const FitVector& need : child.needs) branch.needs.Add(need);
    branch.untried += child.untried;
  }
}

LaneIndex::Branch LaneIndex::SplitOffHalf(Branch& branch) {
  Branch upper{.entries = TakeUpperHalf(branch.entries),
               .children = TakeUpperHalf(branch.children)};
  upper.least = upper.children.empty() ? upper.entries.front().key : upper.children.front().least;
  Summarize(branch);
  Summarize(upper);
  return upper;
}

void LaneIndex::Insert(Branch& branch, const Entry& entry) {
  branch.needs.Add(entry.need);
  branch.untried += entry.untried ? 1 : 0;
  if (branch.children.empty()) {
    branch.entries.insert(EntryFor(branch.entries, entry.key), entry);
    return;
  }
  const auto child = ChildFor(branch, entry.key);
  Insert(*child, entry);
  if (child->entries.size() + child->children.size() > kBranchSize)
    branch.children.insert(child + 1, SplitOffHalf(*child));
}

void LaneIndex::Insert(const Entry& entry) {
  first_ = std::min(first_, entry.key);
  Insert(root_, entry);
  if (root_.entries.size() + root_.children.size() <= kBranchSize) return;
  Branch upper = SplitOffHalf(root_);
  Branch lower = std::exchange(root_, {});
  root_.children.push_back(std::move(lower));
  root_.children.push_back(std::move(upper));
  Summarize(root_);
}

bool LaneIndex::Erase(Branch& branch, const JobOrderKey& key) {
  bool untried = false;
  if (branch.children.empty()) {
    const auto entry = EntryFor(branch.entries, key);
    untried = entry->untried;
    branch.entries.erase(entry);
  } else {
    const auto child = ChildFor(branch, key);
    untried = Erase(*child, key);
    if (child->entries.empty() && child->children.empty()) branch.children.erase(child);
  }
  branch.untried -= untried ? 1 : 0;
  branch.is_loose = true;
  return untried;
}

bool LaneIndex::Erase(const JobOrderKey& key) {
  const bool was_first = !(first_ < key);
  const bool untried = Erase(root_, key);
  while (root_.children.size() == 1) root_ = Branch(std::move(root_.children.front()));
  if (!was_first) return untried;
  const Branch* leaf = &root_;
  while (!leaf->children.empty()) leaf = &leaf->children.front();
  first_ = leaf->entries.empty() ? JobOrderKey::Last() : leaf->entries.front().key;
  if (leaf->entries.empty()) root_.needs.Clear();
  return untried;
}

bool LaneIndex::MarkTried(Branch& branch, const JobOrderKey& key) {
  const bool was_untried = branch.children.empty()
                               ? std::exchange(EntryFor(branch.entries, key)->untried, false)
                               : MarkTried(*ChildFor(branch, key), key);
  branch.untried -= was_untried ? 1 : 0;
  return was_untried;
}

void LaneIndex::MarkTried(const JobOrderKey& key) { MarkTried(root_, key); }

const LaneIndex::Entry* LaneIndex::Find(Branch& branch, const Query& query) {
  const auto matches = [&](const FitVector& need) {
    return Matches(need, branch.untried > 0, query);
  };
  if (std::ranges::none_of(branch.needs, matches)) return nullptr;

  if (branch.children.empty()) {
    auto entry = EntryFor(branch.entries, query.from);
    if (query.after && entry != branch.entries.end() && !(query.from < entry->key)) ++entry;
    for (; entry != branch.entries.end(); ++entry) {
      if (Matches(entry->need, entry->untried, query)) return &*entry;
    }
    if (branch.is_loose) Summarize(branch);
    return nullptr;
  }
  const auto start = ChildFor(branch, query.from);
  for (auto child = start; child != branch.children.end(); ++child) {
    if (const Entry* entry = Find(*child, query)) return entry;
  }
  // Summarizing an inner branch costs much more than this search, and only pays if no child
  // matches.
  const auto has_match = [&](const Branch& child) {
    return std::ranges::any_of(child.needs, matches);
  };
  if (branch.is_loose && std::ranges::none_of(branch.children, has_match)) Summarize(branch);
  return nullptr;
}

}  // namespace berth::scheduler
