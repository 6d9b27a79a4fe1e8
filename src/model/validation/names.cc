#include "model/validation/names.h"

#include <algorithm>
#include <array>

#include "base/strings.h"
#include "base/utf8.h"
#include "model/resources.h"

namespace berth {
namespace {

Status ValidateName(std::string_view name, std::string_view punctuation) {
  const auto alphanumeric = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
  };
  const auto allowed = [&](char c) {
    return alphanumeric(c) || punctuation.find(c) != std::string_view::npos;
  };
  if (name.empty()) return Invalid("a name is needed");
  if (name.size() > limits::kIdentifierBytes || !alphanumeric(name[0]) ||
      !std::ranges::all_of(name, allowed)) {
    return Invalid(
        "{} is not a valid name: start with a letter or digit, then use at most {} of these or "
        "'{}'",
        Quoted(name), limits::kIdentifierBytes, punctuation);
  }
  return Ok();
}

}  // namespace

Status ValidateWord(std::string_view word) {
  if (word.find('\0') != std::string_view::npos) return Invalid("{} holds a NUL", Quoted(word));
  if (!IsUtf8(word)) return Invalid("{} is not UTF-8", Quoted(word));
  return Ok();
}

Status ValidateAmount(std::string_view field, int64_t amount, int64_t limit) {
  if (amount < 0) return Invalid("{}: {} is negative", field, amount);
  if (amount > limit) return Invalid("{}: {} is above the limit of {}", field, amount, limit);
  return Ok();
}

Status CheckCount(std::string_view what, size_t count) {
  if (count <= limits::kListEntries) return Ok();
  return Invalid("there are more than the limit of {} {}", limits::kListEntries, what);
}

Status ValidateIdentifier(std::string_view name) { return ValidateName(name, "._-"); }

Status ValidateOptionalIdentifier(std::string_view field, std::string_view name) {
  return name.empty() ? Ok() : Within(field, ValidateIdentifier(name));
}

Status ValidateQueueName(std::string_view name) {
  RETURN_IF_ERROR(ValidateName(name, "._-/"));
  const std::vector<std::string_view> parts = Split(name, '/');
  if (parts.size() > limits::kQueueDepth) {
    return Invalid("{} is nested deeper than the limit of {}", Quoted(name), limits::kQueueDepth);
  }
  for (const std::string_view part : parts) {
    if (!ValidateIdentifier(part).ok()) {
      return Invalid("{} is not a valid name: each part must start with a letter or digit",
                     Quoted(name));
    }
  }
  return Ok();
}

std::string_view ParentQueue(std::string_view name) {
  const size_t slash = name.rfind('/');
  return name.substr(0, slash == std::string_view::npos ? 0 : slash);
}

bool IsWithinQueue(std::string_view name, std::string_view ancestor) {
  return name.starts_with(ancestor) &&
         (name.size() == ancestor.size() || name[ancestor.size()] == '/');
}

Status ValidateLabelKey(std::string_view key) { return ValidateName(key, "._-/"); }

Status ValidateText(std::string_view text) {
  if (text.size() > limits::kTextBytes) {
    return Invalid("{} is longer than the limit of {} bytes", Quoted(text), limits::kTextBytes);
  }
  return ValidateWord(text);
}

Status ValidateResourceName(std::string_view name) {
  constexpr auto kOwnSettings =
      std::to_array<std::pair<std::string_view, std::string_view>>({{kCpu, kCpu},
                                                                    {"cpus", kCpu},
                                                                    {kMemory, kMemory},
                                                                    {"mem", kMemory},
                                                                    {kGpu, kGpu},
                                                                    {"gpus", kGpu},
                                                                    {"nvidia.com/gpu", kGpu}});
  const std::string lower = Lower(name);
  for (const auto& [spelling, resource] : kOwnSettings) {
    if (lower != spelling) continue;
    return Invalid("{} has a setting of its own, and is not a named resource; use --{}",
                   Quoted(name), resource == kMemory ? "memory" : std::string(resource) + "s");
  }
  return ValidateName(name, "._-/");
}

Status ValidateVariable(std::string_view variable) {
  // The value may be a secret, so no message shows it.
  const auto [name, value] = SplitOnce(variable, '=');
  if (name.empty() || !value) return Invalid("{} is not of the form NAME=value", Quoted(name));
  if (!ValidateWord(variable).ok()) return Invalid("{} is not UTF-8 text", Quoted(name));
  return Ok();
}

Status ValidateSubject(std::string_view name) {
  if (name.empty() || name.size() > limits::kIdentifierBytes || !IsUtf8(name) ||
      Printable(name) != name || Trim(name) != name) {
    return Invalid("{} is not a name of 1 to {} bytes of plain text", Quoted(name),
                   limits::kIdentifierBytes);
  }
  return Ok();
}

Status ValidateUserName(std::string_view name, std::span<const std::string> reserved_prefixes) {
  for (const std::string& prefix : reserved_prefixes) {
    if (name.starts_with(prefix))
      return Invalid("{} starts with a word that berth keeps for itself", Quoted(name));
  }
  return ValidateSubject(name);
}

}  // namespace berth
