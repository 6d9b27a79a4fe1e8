#include "model/jobs/placeholders.h"

#include <absl/strings/str_replace.h>

namespace berth {
namespace {

constexpr const char* kEscapedStart = "{berth:}";

absl::string_view AbslView(std::string_view text) { return {text.data(), text.size()}; }

}  // namespace

std::string EscapePlaceholders(const std::string& text) {
  return absl::StrReplaceAll(text, {{AbslView(kPlaceholderStart), kEscapedStart}});
}

std::string FillPlaceholders(const std::string& text, const PlaceholderValues& values) {
  return absl::StrReplaceAll(text, {{AbslView(kIdPlaceholder), values.ulid},
                                    {AbslView(kQueuePlaceholder), values.queue},
                                    {AbslView(kJobSetPlaceholder), values.job_set},
                                    {AbslView(kDirectoryPlaceholder), values.directory},
                                    {kEscapedStart, AbslView(kPlaceholderStart)}});
}

}  // namespace berth
