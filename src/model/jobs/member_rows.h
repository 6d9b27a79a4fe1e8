// The values that each member of a sweep gets from its table. See v1::Table.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "berth/stored/events.pb.h"

namespace berth {

// Looks up a table's rows by the index of their member. It is immutable.
class MemberRows {
 public:
  explicit MemberRows(stored::Rows rows);

  // The members that these two are asked for must have rows here.
  std::vector<std::string_view> ValuesOf(uint32_t index) const;
  stored::Rows Of(const JobRange& members) const;

  // The memory that it takes: the values, and each row's index and offset.
  size_t bytes() const { return rows_.values().size() + 2 * sizeof(uint32_t) * starts_.size(); }

 private:
  std::string_view Packed(uint32_t index) const;

  stored::Rows rows_;
  std::vector<uint32_t> starts_;  // The offset of each row, then the end of the last.
};

}  // namespace berth
