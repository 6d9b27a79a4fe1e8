#include "text/options.h"

#include <algorithm>

#include "base/strings.h"
#include "base/utf8.h"

namespace berth {

Options Join(std::initializer_list<Options> groups) {
  Options all;
  for (const Options& group : groups) all.insert(all.end(), group.begin(), group.end());
  return all;
}

Option::Setter Store(bool& target) {
  return [&target](std::string_view text) {
    target = text == "true";
    return Ok();
  };
}

Option::Setter Store(std::string& target) {
  return [&target](std::string_view text) {
    if (!IsUtf8(text)) return Invalid("{} is not UTF-8", Quoted(text));
    target = text;
    return Ok();
  };
}

Result<int64_t> ParseIntegerBetween(std::string_view text, int64_t min, int64_t max) {
  // Some JSON encoders write 3 as 3.0.
  const auto [whole, fraction] = SplitOnce(Trim(text), '.');
  const bool is_whole = fraction.value_or("").find_first_not_of('0') == std::string_view::npos;
  const auto number = is_whole ? ParseInteger<int64_t>(whole) : std::nullopt;
  if (number && *number >= min && *number <= max) return *number;
  return Invalid("{} is not a whole number from {} to {}", Quoted(text), min, max);
}

Status Flags::ApplyTo(const Options& options) const {
  for (const Given& flag : given) {
    const auto option = std::ranges::find(options, flag.name, &Option::name);
    if (option != options.end()) RETURN_IF_ERROR(Within("--" + flag.name, option->set(flag.value)));
  }
  return Ok();
}

bool Flags::Has(std::string_view name) const {
  return std::ranges::find(given, name, &Given::name) != given.end();
}

std::string DescribeOptions(const Options& options) {
  constexpr size_t kIndent = 30;
  constexpr size_t kWidth = 100;
  std::string text;
  for (const Option& option : options) {
    std::string line = fmt::format("  --{}", option.name);
    if (!option.aliases.empty())
      line += fmt::format(", {}", fmt::join(Split(option.aliases, ','), ", "));
    if (!option.is_switch()) line += fmt::format(" {}", option.value_name);
    line.resize(std::max(line.size() + 1, kIndent - 1), ' ');
    for (const std::string_view word : Split(option.help, ' ')) {
      if (line.size() + 1 + word.size() > kWidth) {
        text += std::exchange(line, std::string(kIndent - 1, ' ')) + "\n";
      }
      line += fmt::format(" {}", word);
    }
    text += line + "\n";
  }
  return text;
}

}  // namespace berth
