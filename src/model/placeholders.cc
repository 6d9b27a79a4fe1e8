#include "model/placeholders.h"

#include <absl/strings/str_replace.h>

namespace berth {
namespace {

constexpr const char* kEscapedStart = "{berth:}";

absl::string_view View(std::string_view text) { return {text.data(), text.size()}; }

}  // namespace

std::string EscapePlaceholders(const std::string& text) {
  return absl::StrReplaceAll(text, {{View(kPlaceholderStart), kEscapedStart}});
}

std::string FillPlaceholders(const std::string& text, const PlaceholderValues& values) {
  return absl::StrReplaceAll(text, {{View(kIdPlaceholder), values.ulid},
                                    {View(kQueuePlaceholder), values.queue},
                                    {View(kJobSetPlaceholder), values.job_set},
                                    {View(kDirectoryPlaceholder), values.directory},
                                    {kEscapedStart, View(kPlaceholderStart)}});
}

}  // namespace berth
