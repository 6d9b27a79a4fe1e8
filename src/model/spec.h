// What makes specs, queues and nodes valid, and their defaults. Errors start with the field.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include <array>
#include "base/ids.h"
#include "base/limits.h"
#include "base/status.h"
#include "berth/stored/events.pb.h"
#include "berth/v1/types.pb.h"

namespace berth {

inline constexpr std::string_view kDefaultQueue = "default";

using IndexRanges = google::protobuf::RepeatedPtrField<v1::IndexRange>;

// What can be passed to a program and sent in a message.
Status ValidateWord(std::string_view word);
Status ValidateAmount(std::string_view field, int64_t amount, int64_t limit = limits::kQuantity);
// Against limits::kListEntries.
Status CheckCount(std::string_view what, size_t count);

// For names of executors, nodes, pools and classes.
Status ValidateIdentifier(std::string_view name);
// Identifiers joined by "/".
Status ValidateQueueName(std::string_view name);
// "ml" for "ml/vision", and empty for "ml".
std::string_view ParentQueue(std::string_view name);
// Whether it is that queue, or below it.
bool IsWithinQueue(std::string_view name, std::string_view ancestor);
// For the keys of nodes' labels and taints.
Status ValidateLabelKey(std::string_view key);
Status ValidateTaintEffect(std::string_view effect);
Status ValidateRateLimit(const v1::RateLimit& limit);
// For names of jobs and job sets, keys, labels and reasons.
Status ValidateText(std::string_view text);
Status ValidateResourceName(std::string_view name);
// NAME=value.
Status ValidateVariable(std::string_view variable);
Status ValidateArray(const IndexRanges& array);

Status ValidateSpec(const v1::JobSpec& spec);
Status ValidateQueue(const v1::Queue& queue);

// The group that every user is in.
inline constexpr const char* kEveryone = "everyone";

// Of v1::Permission.
enum class Verb { kSubmit, kCancel, kPreempt, kReprioritize, kWatch };
inline constexpr std::array kVerbs = {"submit", "cancel", "preempt", "reprioritize", "watch"};
inline const char* WordOf(Verb verb) { return kVerbs.at(static_cast<size_t>(verb)); }

// The name of a user or a group.
Status ValidateSubject(std::string_view name);
Status ValidateNode(const v1::NodeSpec& node);
Status ValidateRetryPolicy(const v1::RetryPolicy& policy);

// Whether one of the queue's limits holds in this pool.
bool HoldsIn(const v1::Queue& queue, const v1::Limit& limit, std::string_view pool);

// That of a valid spec, or the one that a whole gang or a table stands for.
IndexRanges ArrayOf(const v1::JobSpec& spec);
// The members of a submission with this valid array; one job if it is empty.
std::vector<JobRange> MembersOf(uint64_t number, const IndexRanges& array);
int64_t CountMembers(const IndexRanges& array);

// Fills in what the spec leaves out and notes which fields those are. Refuses what is above the
// queue's maxima.
Status ApplyQueue(const v1::Queue& queue, stored::Template& shared);

// Equal messages give equal bytes, even with maps.
std::string SerializeStably(const google::protobuf::MessageLite& message);

}  // namespace berth
