#pragma once

#include <optional>
#include <set>
#include <string>

namespace berth {

// Who asks a query, and which jobs it may show them.
struct Viewer {
  bool Sees(std::string_view owner, std::string_view queue) const {
    return !queues || owner == user || queues->contains(queue);
  }

  std::string user;
  // Those in which they also see others' jobs. Absent if they see all.
  std::optional<std::set<std::string, std::less<>>> queues;
};

}  // namespace berth
