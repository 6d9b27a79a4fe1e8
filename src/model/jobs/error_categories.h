// Sorts failures into categories, which users, metrics and retry policies see.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"
#include "berth/v1/types.pb.h"

namespace berth {

// The category of failures that berth itself causes or detects, such as a time limit.
inline constexpr std::string_view kInternalCategory = "internal";

struct ErrorCategories {
  struct Rule {
    std::string category;
    std::string subcategory;
    std::string hint;     // Added to the run's message.
    std::string process;  // The process's name. Empty matches any.
    std::function<bool(const v1::RunEnd&)> matches;
  };

  // Sets the category of a run that has failed. The first rule that matches decides. Without a
  // match, causes such as a lost node or a time limit get kInternalCategory, and all others the
  // default.
  void Classify(v1::RunEnd& end) const;

  std::vector<Rule> rules;
  std::string default_category;
  std::string default_subcategory;
};

// Compiles a regular expression in RE2's syntax. The result tells whether it matches any part of a
// text.
Result<std::function<bool(std::string_view)>> CompilePattern(const std::string& pattern);

}  // namespace berth
