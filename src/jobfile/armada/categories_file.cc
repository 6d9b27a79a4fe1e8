#include "jobfile/armada/categories_file.h"

#include "base/limits.h"
#include "base/strings.h"
#include "model/validation/names.h"

namespace berth {
namespace {

using Matcher = decltype(ErrorCategories::Rule::matches);

auto IntoText(std::string& target) {
  return [&target](const Field& field) {
    RETURN_IF_ERROR(Into(target)(field));
    return field.Locate(ValidateText(target));
  };
}

Result<Matcher> ReadConditions(const Field& list) {
  std::set<v1::Cause> causes;
  RETURN_IF_ERROR(list.ForEachItem([&](const Field& item) {
    ASSIGN_OR_RETURN(const std::string name, item.Text());
    if (name == "OOMKilled")
      causes.insert(v1::CAUSE_OUT_OF_MEMORY);
    else if (name == "DeadlineExceeded")
      causes.insert(v1::CAUSE_TIMED_OUT);
    else if (name == "Evicted")
      causes.insert(v1::CAUSE_EVICTED);
    else
      return item.Fail(Quoted(name) + " is not one of OOMKilled, Evicted and DeadlineExceeded");
    return Ok();
  }));
  return [causes](const v1::RunEnd& end) { return causes.contains(end.cause()); };
}

Result<Matcher> ReadExitCodes(const Field& field) {
  std::string test;
  std::set<int64_t> codes;
  RETURN_IF_ERROR(field.Read(
      {{"operator", Into(test)}, {"values", [&](const Field& list) {
                                    return list.ForEachItem([&](const Field& item) {
                                      ASSIGN_OR_RETURN(const int64_t code,
                                                       item.Parsed(Between(INT32_MIN, INT32_MAX)));
                                      codes.insert(code);
                                      return Ok();
                                    });
                                  }}}));
  if (test != "In" && test != "NotIn") return field.Fail("the operator must be In or NotIn");
  if (codes.empty()) return field.Fail("it needs values");
  return [codes, wanted = test == "In"](const v1::RunEnd& end) {
    return end.exit_code() != 0 && codes.contains(end.exit_code()) == wanted;
  };
}

Result<Matcher> ReadPattern(const Field& field, const std::string& (v1::RunEnd::*text)() const) {
  std::string pattern;
  RETURN_IF_ERROR(field.Read({{"pattern", Into(pattern)}}));
  if (pattern.empty()) return field.Fail("it needs a pattern");
  const auto compiled = CompilePattern(pattern);
  RETURN_IF_ERROR(field.Locate(compiled.status()));
  return [matches = *compiled, text](const v1::RunEnd& end) { return matches((end.*text)()); };
}

Result<ErrorCategories::Rule> ReadRule(const Field& item, IgnoredKeys& ignored) {
  ErrorCategories::Rule rule;
  int matchers = 0;
  const auto on = [&](std::function<Result<Matcher>(const Field&)> read) {
    return [&, read = std::move(read)](const Field& field) {
      ++matchers;
      ASSIGN_OR_RETURN(rule.matches, read(field));
      return Ok();
    };
  };
  RETURN_IF_ERROR(item.Read({{"containerName", Into(rule.process)},
                             {"subcategory", IntoText(rule.subcategory)},
                             {"hint", IntoText(rule.hint)},
                             {"onConditions", on(ReadConditions)},
                             {"onExitCodes", on(ReadExitCodes)},
                             {"onTerminationMessage", on([](const Field& field) {
                                return ReadPattern(field, &v1::RunEnd::output_tail);
                              })},
                             {"onPodError", on([](const Field& field) {
                                return ReadPattern(field, &v1::RunEnd::message);
                              })},
                             {"onPodEvents", on([&](const Field& /*field*/) -> Matcher {
                                ignored.emplace("onPodEvents");
                                return [](const v1::RunEnd& /*end*/) { return false; };
                              })}}));
  if (matchers != 1) return item.Fail("a rule needs exactly one key that starts with 'on'");
  return rule;
}

Status ReadCategory(const Field& item, ErrorCategories& categories, IgnoredKeys& ignored) {
  std::string name;
  std::optional<Field> rules;
  Field::Keys keys = {{"name", IntoText(name)}, {"rules", Keep(rules)}};
  Ignore("action", ignored, keys);
  RETURN_IF_ERROR(item.Read(keys));
  if (name.empty() || !rules || rules->IsEmpty())
    return item.Fail("a category needs a name and rules");
  return rules->ForEachItem([&](const Field& one) {
    if (categories.rules.size() == limits::kListEntries)
      return one.Fail(
          fmt::format("there are more than the limit of {} rules", limits::kListEntries));
    ASSIGN_OR_RETURN(categories.rules.emplace_back(), ReadRule(one, ignored));
    categories.rules.back().category = name;
    return Ok();
  });
}

Field Descend(Field field, std::string_view key) {
  for (const Field& member : field.Members().value_or(std::vector<Field>())) {
    if (Lower(member.key()) == key) return member;
  }
  return field;
}

}  // namespace

Result<ErrorCategories> ReadErrorCategories(const std::string& name, std::string_view bytes,
                                            IgnoredKeys& ignored) {
  ASSIGN_OR_RETURN(const auto file, ParseDocuments(name, bytes));
  if (file->documents.empty()) return Invalid("{}: the file has no categories", name);
  ErrorCategories categories;
  bool enabled = true;
  for (const Field& document : Field::DocumentsOf(*file)) {
    RETURN_IF_ERROR(Descend(Descend(document, "application"), "errorcategories")
                        .Read({{"enabled",
                                [&](const Field& field) {
                                  ASSIGN_OR_RETURN(enabled, field.Boolean());
                                  return Ok();
                                }},
                               {"defaultCategory", IntoText(categories.default_category)},
                               {"defaultSubcategory", IntoText(categories.default_subcategory)},
                               {"categories", [&](const Field& list) {
                                  return list.ForEachItem([&](const Field& item) {
                                    return ReadCategory(item, categories, ignored);
                                  });
                                }}}));
  }
  return enabled ? categories : ErrorCategories();
}

}  // namespace berth
