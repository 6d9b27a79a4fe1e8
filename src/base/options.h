// Named settings. One table of them serves the command line, directives in scripts and the keys of
// a file, so that all three agree on names, values and errors.
#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace berth {

struct Option {
  using Setter = std::function<Status(std::string_view value)>;

  bool is_switch() const { return value_name.empty(); }
  // As with "[HOST:PORT]". Without one, the value is "true".
  bool value_is_optional() const {
    return value_name.starts_with('[') && value_name.ends_with(']');
  }

  std::string_view name;        // "memory" is the flag --memory and the key "memory".
  std::string_view value_name;  // For help. Empty for a switch, whose value is "true" or "false".
  std::string_view help;
  Setter set;
  std::string_view aliases;  // Further flags, such as "--mem,-m".
  bool repeats = false;
};
using Options = std::vector<Option>;

Options Join(std::initializer_list<Options> groups);

// Setters. Their targets must outlive them.
Option::Setter Store(bool& target);
Option::Setter Store(std::string& target);
template <class Target, class Parse>
Option::Setter Store(Target& target, Parse parse) {
  return [&target, parse](std::string_view text) {
    ASSIGN_OR_RETURN(target, parse(text));
    return Ok();
  };
}

Result<int64_t> ParseIntegerBetween(std::string_view text, int64_t least, int64_t most);
inline auto Between(int64_t least, int64_t most) {
  return [=](std::string_view text) { return ParseIntegerBetween(text, least, most); };
}

// A command line whose flags are recognised, but whose values are not yet looked at.
struct Flags {
  struct Given {
    std::string name;
    std::string value;
  };

  // Passes over flags that `options` does not have. An error starts with the flag.
  Status ApplyTo(const Options& options) const;
  bool Has(std::string_view name) const;

  std::vector<Given> given;
  std::vector<std::string> operands;
  bool separated = false;  // The operands follow "--".
};

enum class Operands {
  kAnywhere,
  kLast,  // The first one ends the flags: the rest is another program's command line.
};

Result<Flags> ParseFlags(const Options& options, std::span<const std::string> words,
                         Operands operands);

// One line or more for each option, aligned.
std::string DescribeOptions(const Options& options);

}  // namespace berth
