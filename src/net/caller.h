#pragma once

#include <bitset>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "base/status.h"
#include "base/time.h"

namespace berth {

// What a method or a route asks of its caller. Most are Armada's global permissions.
enum class Right : uint8_t {
  kNone,  // It needs no token, and its caller has no name.
  kUse,   // Every user has it, and no agent. What they may do with a job is decided later.
  kSubmitAnyJobs,
  kCancelAnyJobs,
  kPreemptAnyJobs,
  kReprioritizeAnyJobs,
  kWatchAllEvents,
  kUseAnyClass,
  kCreateQueue,
  kDeleteQueue,
  kCordonQueue,
  kCordonNodes,
  kExecuteJobs,
  kUpdateExecutorSettings,
  kCreateRetryPolicy,
  kUpdateRetryPolicy,
  kDeleteRetryPolicy,
  kAdminister,  // It includes all others.
};

using Rights = std::bitset<32>;

// Whoever admits callers must not block. While it has yet to learn something, it answers with
// kUndecided, and is asked again after the pause.
inline constexpr Code kUndecided = Code::kAborted;
inline constexpr Duration kPauseWhileUndecided = std::chrono::milliseconds(100);

// One call's admission, which counts against its user's limit for as long as it exists.
class Ticket {
 public:
  virtual ~Ticket() = default;

  // The rest is for a call that lasts. It lapses when its token is no longer good, its caller has
  // lost the right that the method needs, or one of its conditions fails.

  // `condition` gets the caller's rights as they are then. It is called on any thread, also after
  // the call is over.
  virtual void Require(std::function<Status(const Rights&)> condition) = 0;
  // The cause, if it has lapsed.
  virtual Status Check() const = 0;
  // `end` is called, on any thread, within a second of the lapse.
  virtual void OnLapse(std::function<void(const Status&)> end) = 0;
};

// Who is calling, once authenticated.
struct Caller {
  bool Has(Right right) const {
    return right == Right::kNone || rights[static_cast<size_t>(right)] ||
           rights[static_cast<size_t>(Right::kAdminister)];
  }
  void Give(Right right) { rights.set(static_cast<size_t>(right)); }

  std::string user;
  std::vector<std::string> groups;
  Rights rights;
  std::string executor;            // If it is set, the only one whose agent it can be.
  std::shared_ptr<Ticket> ticket;  // Null if the call needs no right.
};

}  // namespace berth
