#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "berth/stored/events.pb.h"

namespace berth {

// The rows of a sweep's table, by the indexes of their members.
class MemberRows {
 public:
  explicit MemberRows(stored::Rows rows);

  // Both want members that it has.
  std::vector<std::string_view> ValuesOf(uint32_t index) const;
  stored::Rows Of(const JobRange& members) const;

  // Of memory: the values, and each row's index and start.
  size_t bytes() const { return rows_.values().size() + 2 * sizeof(uint32_t) * starts_.size(); }

 private:
  std::string_view Packed(uint32_t index) const;

  stored::Rows rows_;
  std::vector<uint32_t> starts_;  // Of each row, and the end of the last.
};

}  // namespace berth
