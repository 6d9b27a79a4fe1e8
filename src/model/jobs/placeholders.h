// Placeholders, such as "{berth:id}", stand in a spec for values that are known only after the job
// has been submitted. See JobSpec.has_placeholders.
#pragma once

#include <string>
#include <string_view>

namespace berth {

inline constexpr std::string_view kPlaceholderStart = "{berth:";
inline constexpr std::string_view kIdPlaceholder = "{berth:id}";
inline constexpr std::string_view kQueuePlaceholder = "{berth:queue}";
inline constexpr std::string_view kJobSetPlaceholder = "{berth:set}";
inline constexpr std::string_view kDirectoryPlaceholder = "{berth:directory}";

struct PlaceholderValues {
  const std::string& ulid;
  const std::string& queue;
  const std::string& job_set;
  const std::string& directory;
};

// Escapes `text`, so that FillPlaceholders gives it back unchanged.
std::string EscapePlaceholders(const std::string& text);
std::string FillPlaceholders(const std::string& text, const PlaceholderValues& values);

}  // namespace berth
