// Tables of named settings. One table serves the command line, directives in scripts and the keys
// of a file, so that all three agree on names, values and errors.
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
  // True if `value_name` is in brackets, as in "[HOST:PORT]". The flag alone then means "true".
  bool value_is_optional() const {
    return value_name.starts_with('[') && value_name.ends_with(']');
  }
  // True if `value_name` is like "KEY[,KEY...]". In a file it then accepts a list too.
  bool value_is_list() const { return value_name.find("[,") != std::string_view::npos; }

  std::string_view name;        // "memory" is the flag --memory and the key "memory".
  std::string_view value_name;  // For help. Empty for a switch, whose value is "true" or "false".
  std::string_view help;
  Setter set;
  std::string_view aliases;  // Further flags, such as "--mem,-m".
  // Whether it may be set several times. In a file it then accepts a list or a map.
  bool repeats = false;
};
using Options = std::vector<Option>;

Options Join(std::initializer_list<Options> groups);

// Setters that store the value in `target`, which must outlive them.
Option::Setter Store(bool& target);
Option::Setter Store(std::string& target);
template <class Target, class Parse>
Option::Setter Store(Target& target, Parse parse) {
  return [&target, parse](std::string_view text) {
    ASSIGN_OR_RETURN(target, parse(text));
    return Ok();
  };
}

Result<int64_t> ParseIntegerBetween(std::string_view text, int64_t min, int64_t max);
// A parser for Store, as in Store(retries, Between(0, 10)).
inline auto Between(int64_t min, int64_t max) {
  return [=](std::string_view text) { return ParseIntegerBetween(text, min, max); };
}

// A parsed command line. The names of its flags are checked, but their values are not until
// ApplyTo.
struct Flags {
  struct Given {
    std::string name;
    std::string value;
  };

  // Calls each flag's setter, and skips flags that are not in `options`. An error starts with the
  // flag's name.
  Status ApplyTo(const Options& options) const;
  bool Has(std::string_view name) const;

  std::vector<Given> given;
  std::vector<std::string> operands;
  bool separated = false;  // The operands follow "--".
};

enum class Operands {
  kAnywhere,
  kLast,  // The first operand ends the flags. The rest is another program's command line.
};

Result<Flags> ParseFlags(const Options& options, std::span<const std::string> words,
                         Operands operands);

// The help text for `options`, wrapped and aligned.
std::string DescribeOptions(const Options& options);

}  // namespace berth
