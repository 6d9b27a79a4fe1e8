// Implements ParseFlags of text/options.h. This is the only file that includes CLI11, which is slow
// to compile.
#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/strings.h"
#include "text/options.h"

namespace berth {
namespace {

bool LooksLikeFlag(std::string_view word) { return word.size() > 1 && word[0] == '-'; }

Status UnknownFlag(std::string_view word, const Options& options) {
  std::vector<std::string> flags;
  for (const Option& option : options) flags.push_back(fmt::format("--{}", option.name));
  const std::vector<std::string_view> known(flags.begin(), flags.end());
  const std::string_view flag = SplitOnce(word, '=').before;
  return Invalid("unknown flag {}{}", Quoted(flag), Suggestion(flag, known));
}

// CLI11 would take the word after "--name=" as its value. So an empty value is marked with a NUL,
// which no real argument can contain, and the mark is removed after parsing.
constexpr std::string_view kEmptyValue("\0", 1);

std::string MarkEmptyValue(const std::string& word) {
  const bool empty = word.starts_with("--") && word.find('=') == word.size() - 1;
  return empty ? word + std::string(kEmptyValue) : word;
}

// Whether a flag has taken the next flag as its value, as in "--set $UNSET --dry-run". A value that
// really looks like a flag can be written after "=".
bool IsNextFlag(const std::string& value, std::span<const std::string> words, const CLI::App& app) {
  const auto took_it = [&](const std::string& flag, const std::string& next) {
    return next == value && LooksLikeFlag(flag) && flag.find('=') == std::string::npos;
  };
  return (value.starts_with("--") ||
          (LooksLikeFlag(value) && app.get_option_no_throw(value) != nullptr)) &&
         std::ranges::adjacent_find(words, took_it) != words.end();
}

std::string Unmark(std::string word) {
  if (word.ends_with(kEmptyValue)) word.pop_back();
  return word;
}

}  // namespace

Result<Flags> ParseFlags(const Options& options, std::span<const std::string> words,
                         Operands operands) {
  CLI::App app;
  app.set_help_flag();
  app.allow_extras()->prefix_command(operands == Operands::kLast);
  for (const Option& option : options) {
    const std::string names = fmt::format("--{},{}", option.name, option.aliases);
    (option.is_switch() ? app.add_flag(names) : app.add_option(names))->take_all();
  }
  try {
    std::vector<std::string> reversed;
    std::transform(words.rbegin(), words.rend(), std::back_inserter(reversed), MarkEmptyValue);
    for (const Option& option : options) {
      for (size_t at = 0; option.value_is_optional() && at < reversed.size(); ++at) {
        if (reversed[at] == fmt::format("--{}", option.name) &&
            (at == 0 || LooksLikeFlag(reversed[at - 1])))
          reversed[at] += "=true";
      }
    }
    app.parse(reversed);
  } catch (const CLI::ArgumentMismatch& error) {
    return Invalid("{} needs a value", SplitOnce(error.what(), ':').before);
  } catch (const CLI::Error& error) {
    return Invalid("{}", error.what());
  }

  Flags flags;
  for (const Option& option : options) {
    for (const std::string& value : app.get_option(fmt::format("--{}", option.name))->results()) {
      if (option.is_switch() && value != "true" && value != "false") {
        return Invalid("--{} takes no value", option.name);
      }
      if (IsNextFlag(Unmark(value), words, app)) return Invalid("--{} needs a value", option.name);
      flags.given.push_back({std::string(option.name), Unmark(value)});
    }
  }
  for (std::string& word : app.remaining()) {
    const bool in_flags =
        !flags.separated && (operands == Operands::kAnywhere || flags.operands.empty());
    if (in_flags && word == "--") {
      flags.separated = true;
    } else if (in_flags && LooksLikeFlag(word)) {
      return UnknownFlag(word, options);
    } else {
      flags.operands.push_back(Unmark(std::move(word)));
    }
  }
  return flags;
}

}  // namespace berth
