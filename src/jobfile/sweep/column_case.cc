#include "jobfile/sweep/column_case.h"

#include <re2/re2.h>

#include <algorithm>
#include <set>

#include "base/os/system.h"
#include "base/strings.h"

namespace berth {
namespace {

// The shell variables that the job's commands or script read, and do not seem to set.
std::set<std::string> FreeVariables(const v1::JobSpec& spec) {
  static const RE2 word(R"((\$\{?|-)?\b([A-Za-z_]\w*)(=?))");
  std::set<std::string> read;
  std::set<std::string> set;
  for (const v1::Process& process : spec.main()) {
    const std::string code = fmt::format("{}\n{}\n{}", fmt::join(process.command(), "\n"),
                                         fmt::join(process.env(), "\n"), process.script());
    std::string before;
    std::string name;
    std::string equals;
    for (re2::StringPiece rest(code); RE2::FindAndConsume(&rest, word, &before, &name, &equals);) {
      if (before.starts_with('$')) read.insert(name);
      if (before.empty() && !equals.empty()) set.insert(name);
    }
  }
  std::erase_if(read, [&](const std::string& name) { return set.contains(name); });
  return read;
}

void CopyColumn(int from, const std::string& name, v1::Table& table) {
  google::protobuf::RepeatedPtrField<std::string> values;
  values.Swap(table.mutable_values());
  const int width = table.columns_size();
  for (int row = 0; row < values.size(); row += width) {
    for (int at = 0; at < width; ++at) table.add_values(values[row + at]);
    table.add_values(values[row + from]);
  }
  table.add_columns(name);
}

}  // namespace

Status MatchColumnCase(const std::string& file, v1::JobSpec& spec) {
  const std::set<std::string> read = FreeVariables(spec);
  const auto& columns = spec.table().columns();
  for (const std::string& name : read) {
    if (GetEnv(name.c_str()) || std::ranges::count(columns, name) > 0) continue;
    const auto column = std::ranges::find(columns, Lower(name), Lower);
    if (column == columns.end() || read.contains(*column)) continue;
    if (name == Upper(name)) {
      return Invalid(
          "{}: the column is {}, and the job reads ${}; write them alike, or add --as-is", file,
          Quoted(*column), name);
    }
    CopyColumn(static_cast<int>(column - columns.begin()), name, *spec.mutable_table());
  }
  return Ok();
}

}  // namespace berth
