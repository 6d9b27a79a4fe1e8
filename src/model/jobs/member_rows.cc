#include "model/jobs/member_rows.h"

#include <algorithm>

#include "base/strings.h"

namespace berth {

MemberRows::MemberRows(stored::Rows rows) : rows_(std::move(rows)), starts_{0} {
  const std::string& values = rows_.values();
  const int64_t width = std::ranges::count(values, '\0') / rows_.indexes_size();
  starts_.reserve(rows_.indexes_size() + 1);
  int64_t seen = 0;
  for (size_t at = 0; at < values.size(); ++at) {
    if (values[at] == '\0' && ++seen % width == 0) starts_.push_back(at + 1);
  }
}

std::string_view MemberRows::Packed(uint32_t index) const {
  const size_t row = std::ranges::lower_bound(rows_.indexes(), index) - rows_.indexes().begin();
  return std::string_view(rows_.values())
      .substr(starts_.at(row), starts_.at(row + 1) - starts_[row]);
}

std::vector<std::string_view> MemberRows::ValuesOf(uint32_t index) const {
  return UnpackWords(Packed(index));
}

stored::Rows MemberRows::Of(const JobRange& members) const {
  stored::Rows some;
  for (uint32_t at = 0; at < members.count; ++at) {
    some.add_indexes(members.At(at).index);
    some.mutable_values()->append(Packed(members.At(at).index));
  }
  return some;
}

}  // namespace berth
