// Names the kind of a failure, for people, metrics and retry policies.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "berth/v1/types.pb.h"

namespace berth {

// For failures that berth itself brings about.
inline constexpr std::string_view kInternalCategory = "internal";

struct ErrorCategories {
  struct Rule {
    std::string category;
    std::string subcategory;
    std::string hint;     // Added to the run's message.
    std::string process;  // Empty matches any.
    std::function<bool(const v1::RunEnd&)> matches;
  };

  // Sets the category of a run that has failed. The first rule that matches decides; then a lost
  // or timed-out run is internal; then come the defaults.
  void Classify(v1::RunEnd& end) const;

  std::vector<Rule> rules;
  std::string default_category;
  std::string default_subcategory;
};

// Whether a regular expression, in RE2's syntax, matches some part of a text.
Result<std::function<bool(std::string_view)>> CompilePattern(const std::string& pattern);

}  // namespace berth
