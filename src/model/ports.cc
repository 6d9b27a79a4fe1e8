#include "model/ports.h"

#include <algorithm>

#include "base/strings.h"

namespace berth {

Ports::Ports(std::vector<Range> ranges) {
  std::ranges::sort(ranges);
  for (const Range& range : ranges) {
    if (ranges_.empty() || range.first > ranges_.back().second + 1) ranges_.push_back(range);
    ranges_.back().second = std::max(ranges_.back().second, range.second);
  }
}

Ports::Ports(const PortRanges& ranges) {
  std::vector<Range> pairs;
  for (const v1::PortRange& range : ranges) pairs.emplace_back(range.first(), range.last());
  *this = Ports(std::move(pairs));
}

Result<Ports> Ports::Parse(std::string_view text) {
  const bool bracketed = text.starts_with('[') && text.ends_with(']');
  std::vector<Range> ranges;
  for (const std::string_view part :
       Split(bracketed ? text.substr(1, text.size() - 2) : text, ',')) {
    const auto [before, after] = SplitOnce(part, '-');
    const uint16_t first = ParseInteger<uint16_t>(Trim(before)).value_or(0);
    const uint16_t last = ParseInteger<uint16_t>(Trim(after.value_or(before))).value_or(0);
    if (first == 0 || last < first)
      return Invalid("{} is not a port from 1 to 65535, or a range such as 31000-32000",
                     Quoted(part));
    ranges.emplace_back(first, last);
  }
  return Ports(std::move(ranges));
}

int64_t Ports::Count() const {
  int64_t count = 0;
  for (const auto& [first, last] : ranges_) count += last - first + 1;
  return count;
}

Ports Ports::Lowest(int64_t count) const {
  Ports lowest;
  for (const auto& [first, last] : ranges_) {
    if (count <= 0) break;
    lowest.ranges_.emplace_back(first, std::min<int64_t>(last, first + count - 1));
    count -= last - first + 1;
  }
  return lowest;
}

Ports Ports::Without(const Ports& other) const {
  Ports rest;
  for (auto [first, last] : ranges_) {
    for (auto hole = std::ranges::lower_bound(other.ranges_, first, {}, &Range::second);
         hole != other.ranges_.end() && hole->first <= last; ++hole) {
      if (hole->first > first) rest.ranges_.emplace_back(first, hole->first - 1);
      first = hole->second + 1;
    }
    if (first <= last) rest.ranges_.emplace_back(first, last);
  }
  return rest;
}

void Ports::Add(const Ports& other) {
  if (other.empty()) return;
  ranges_.insert(ranges_.end(), other.ranges_.begin(), other.ranges_.end());
  *this = Ports(std::move(ranges_));
}

PortRanges Ports::ToMessage() const {
  PortRanges message;
  for (const auto& [first, last] : ranges_) {
    v1::PortRange& range = *message.Add();
    range.set_first(first);
    range.set_last(last);
  }
  return message;
}

std::string Ports::ToString() const {
  std::string text;
  for (const auto& [first, last] : ranges_)
    text += fmt::format("{}{}-{}", text.empty() ? "" : ", ", first, last);
  return text;
}

}  // namespace berth
