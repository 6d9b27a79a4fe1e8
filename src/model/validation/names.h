// Validation of names, texts and amounts, for all kinds of request. Each error is kInvalidArgument.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/limits.h"
#include "base/status.h"

namespace berth {

// Accepts UTF-8 without a NUL, which can be passed to a program and sent in a protobuf string.
Status ValidateWord(std::string_view word);
// Accepts an amount from 0 to `limit`.
Status ValidateAmount(std::string_view field, int64_t amount, int64_t limit = limits::kQuantity);
// Accepts a list of at most limits::kListEntries. `what` names its entries in the error.
Status CheckCount(std::string_view what, size_t count);

// For names of executors, nodes, pools and classes.
Status ValidateIdentifier(std::string_view name);
Status ValidateOptionalIdentifier(std::string_view field, std::string_view name);
// Accepts identifiers joined by "/", such as "ml/vision".
Status ValidateQueueName(std::string_view name);
// "ml" for "ml/vision", and empty for "ml".
std::string_view ParentQueue(std::string_view name);
// Whether `name` is the queue `ancestor` or one of its subqueues, at any depth.
bool IsWithinQueue(std::string_view name, std::string_view ancestor);
// For the keys of nodes' labels and taints.
Status ValidateLabelKey(std::string_view key);
// For names of jobs and job sets, keys, labels and reasons.
Status ValidateText(std::string_view text);
// For named resources. Refuses names such as "cpus" and "mem", which have fields of their own.
Status ValidateResourceName(std::string_view name);
// Accepts an environment variable of the form NAME=value. No error shows the value.
Status ValidateVariable(std::string_view variable);
// For the name of a user or a group.
Status ValidateSubject(std::string_view name);
// Like ValidateSubject, but also refuses the names in Policy::reserved_user_prefixes. It is for the
// name under which a user authenticates.
Status ValidateUserName(std::string_view name, std::span<const std::string> reserved_prefixes);

template <class Texts>
Status ValidateTexts(std::string_view field, const Texts& texts) {
  for (const std::string& text : texts) RETURN_IF_ERROR(Within(field, ValidateText(text)));
  return Within(field, CheckCount("entries", texts.size()));
}

}  // namespace berth
