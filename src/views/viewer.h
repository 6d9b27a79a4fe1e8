// The caller of a query, as far as it limits the answer.
#pragma once

#include <optional>
#include <set>
#include <string>

namespace berth {

// Users always see their own jobs. A default-constructed viewer sees every job.
struct Viewer {
  bool Sees(std::string_view owner, std::string_view queue) const {
    return !queues || owner == user || queues->contains(queue);
  }

  std::string user;
  // The queues in which the user also sees other users' jobs. Absent if the user sees all jobs.
  std::optional<std::set<std::string, std::less<>>> queues;
};

}  // namespace berth
