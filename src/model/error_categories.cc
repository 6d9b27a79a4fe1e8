#include "model/error_categories.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/text.h"

namespace berth {

void ErrorCategories::Classify(v1::RunEnd& end) const {
  const auto set = [&](std::string_view category, std::string_view subcategory) {
    end.set_category(std::string(category));
    end.set_subcategory(std::string(subcategory));
  };
  const auto rule = std::ranges::find_if(rules, [&](const Rule& one) {
    return (one.process.empty() || one.process == end.process()) && one.matches(end);
  });
  if (rule != rules.end()) {
    set(rule->category, rule->subcategory);
    if (!rule->hint.empty()) *end.mutable_message() += "; " + rule->hint;
  } else if (end.cause() == v1::CAUSE_LOST) {
    set(kInternalCategory, "lease-expired");
  } else if (end.cause() == v1::CAUSE_TIMED_OUT) {
    set(kInternalCategory, "active-deadline");
  } else {
    set(default_category, default_subcategory);
  }
}

Result<std::function<bool(std::string_view)>> CompilePattern(const std::string& pattern) {
  const auto compiled = std::make_shared<const RE2>(pattern, RE2::Quiet);
  if (!compiled->ok()) {
    return Invalid("{} is not a regular expression: {}", Quoted(pattern), compiled->error());
  }
  return [compiled](std::string_view text) {
    return RE2::PartialMatch({text.data(), text.size()}, *compiled);
  };
}

}  // namespace berth
