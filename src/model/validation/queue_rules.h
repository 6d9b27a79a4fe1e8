// What makes a queue's settings valid, and what they do to a job. Errors start with the field.
#pragma once

#include <array>
#include <string_view>

#include "base/status.h"
#include "berth/stored/events.pb.h"
#include "berth/v1/types.pb.h"

namespace berth {

inline constexpr std::string_view kDefaultQueue = "default";

// The group that every user is in.
inline constexpr const char* kEveryone = "everyone";

// Of v1::Permission.
enum class Verb { kSubmit, kCancel, kPreempt, kReprioritize, kWatch };
inline constexpr std::array kVerbs = {"submit", "cancel", "preempt", "reprioritize", "watch"};
inline const char* WordOf(Verb verb) { return kVerbs.at(static_cast<size_t>(verb)); }

Status ValidateQueue(const v1::Queue& queue);
Status ValidateRateLimit(const v1::RateLimit& limit);
Status ValidateRetryPolicy(const v1::RetryPolicy& policy);

// Whether one of the queue's limits holds in this pool.
bool HoldsIn(const v1::Queue& queue, const v1::Limit& limit, std::string_view pool);

// Fills in what the spec leaves out and notes which fields those are. Refuses what is above the
// queue's maxima.
Status ApplyQueue(const v1::Queue& queue, stored::Template& shared);

}  // namespace berth
