// What makes names, texts and amounts valid, wherever they stand.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/limits.h"
#include "base/status.h"

namespace berth {

// What can be passed to a program and sent in a message.
Status ValidateWord(std::string_view word);
Status ValidateAmount(std::string_view field, int64_t amount, int64_t limit = limits::kQuantity);
// Against limits::kListEntries.
Status CheckCount(std::string_view what, size_t count);

// For names of executors, nodes, pools and classes.
Status ValidateIdentifier(std::string_view name);
Status ValidateOptionalIdentifier(std::string_view field, std::string_view name);
// Identifiers joined by "/".
Status ValidateQueueName(std::string_view name);
// "ml" for "ml/vision", and empty for "ml".
std::string_view ParentQueue(std::string_view name);
// Whether it is that queue, or below it.
bool IsWithinQueue(std::string_view name, std::string_view ancestor);
// For the keys of nodes' labels and taints.
Status ValidateLabelKey(std::string_view key);
// For names of jobs and job sets, keys, labels and reasons.
Status ValidateText(std::string_view text);
Status ValidateResourceName(std::string_view name);
// NAME=value.
Status ValidateVariable(std::string_view variable);
// The name of a user or a group.
Status ValidateSubject(std::string_view name);
// The same for a user who is to be let in. See Policy::reserved_user_prefixes.
Status ValidateUserName(std::string_view name, std::span<const std::string> reserved_prefixes);

template <class Texts>
Status ValidateTexts(std::string_view field, const Texts& texts) {
  for (const std::string& text : texts) RETURN_IF_ERROR(Within(field, ValidateText(text)));
  return Within(field, CheckCount("entries", texts.size()));
}

}  // namespace berth
