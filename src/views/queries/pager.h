// Picks one page of a sorted result without sorting, or keeping, all of it.
#pragma once

#include <algorithm>
#include <string>
#include <tuple>
#include <vector>

#include "base/ids.h"
#include "berth/v1/api.pb.h"

namespace berth {

// Is offered items in any order, and returns those on the requested page. Its memory is
// proportional to the page's offset plus limit, however many items there are. Not thread-safe.
template <class Item>
class Pager {
 public:
  // The sort key, compared field by field.
  using Key = std::tuple<int64_t, std::string_view, JobId>;

  static Result<Pager> Of(const v1::Page& page) {
    const uint64_t limit = page.limit() > 0 ? page.limit() : kDefaultLimit;
    if (limit > kMaxLimit)
      return Invalid("page.limit: {} is above the limit of {}", limit, kMaxLimit);
    if (page.offset() + limit > kMaxPageEnd) {
      return Invalid("page: it ends beyond row {}; select fewer jobs, or turn the order round",
                     kMaxPageEnd);
    }
    return Pager(page.offset(), page.offset() + limit, page.ascending());
  }

  bool ascending() const { return ascending_; }

  // Returns false if the item is already known to sort after the page. The key's text is copied.
  bool Offer(const Key& key, Item item) {
    if (is_full_ && !Precedes(key, entries_[end_ - 1].key())) return false;
    const auto& [number, text, id] = key;
    entries_.push_back({number, std::string(text), id, std::move(item)});
    if (entries_.size() == 2 * end_ + kSlack) {
      std::ranges::nth_element(entries_, entries_.begin() + end_ - 1, Order(), &Entry::key);
      entries_.resize(end_);
      is_full_ = true;
    }
    return true;
  }

  std::vector<Item> Take() && {
    std::ranges::sort(entries_, Order(), &Entry::key);
    std::vector<Item> items;
    for (size_t at = begin_; at < std::min(end_, entries_.size()); ++at)
      items.push_back(std::move(entries_[at].item));
    return items;
  }

 private:
  static constexpr uint32_t kDefaultLimit = 50;
  static constexpr uint64_t kMaxLimit = 1000;
  static constexpr uint64_t kMaxPageEnd = 10'000;
  static constexpr size_t kSlack = 200;

  struct Entry {
    Key key() const { return {number, text, id}; }

    int64_t number = 0;
    std::string text;
    JobId id;
    Item item;
  };

  Pager(size_t begin, size_t end, bool ascending)
      : begin_(begin), end_(end), ascending_(ascending) {}

  bool Precedes(const Key& a, const Key& b) const { return ascending_ ? a < b : b < a; }
  auto Order() const {
    return [this](const Key& a, const Key& b) { return Precedes(a, b); };
  }

  size_t begin_;
  size_t end_;
  bool ascending_;
  std::vector<Entry> entries_;
  // Once set, no item that sorts after entries_[end_ - 1] can be on the page.
  bool is_full_ = false;
};

}  // namespace berth
