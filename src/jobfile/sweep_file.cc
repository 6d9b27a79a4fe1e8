#include "jobfile/sweep_file.h"

#include <re2/re2.h>

#include "base/csv.h"
#include "base/files.h"
#include "base/text.h"
#include "model/names.h"

namespace berth {
namespace {

v1::Table ReadLines(std::string_view text) {
  v1::Table table;
  table.add_columns("BERTH_LINE");
  for (const std::string_view line : Split(text, '\n')) {
    if (!Trim(line).empty()) table.add_values(std::string(Trim(line)));
  }
  return table;
}

// So that a shell can read it.
Result<std::string> VariableFor(const std::string& column) {
  std::string name = column;
  RE2::GlobalReplace(&name, "[^A-Za-z0-9_]+", "_");
  if (std::isdigit(name[0]) != 0 || name == "_") {
    return Invalid("the first row must name the columns, and {} cannot be the name of a variable",
                   Quoted(column));
  }
  if (name == "PATH" || name == "PWD" || name == "CUDA_VISIBLE_DEVICES" ||
      name.starts_with("BERTH_"))
    return Invalid("the column {} would replace a variable that the job needs; rename it",
                   Quoted(column));
  return name;
}

Result<v1::Table> ReadRows(const std::string& name, std::string_view text,
                           std::vector<std::string>& warnings) {
  static const RE2 decimal_comma(R"(-?\d+,\d+([eE][-+]?\d+)?)");
  CsvReader csv(name, text);
  v1::Table table;
  RETURN_IF_ERROR(Within(csv.Where(), CheckCount("columns", csv.header().size())));
  for (const std::string& column : csv.header()) {
    if (column.empty()) continue;
    const Result<std::string> variable = VariableFor(column);
    RETURN_IF_ERROR(Within(csv.Where(), variable.status()));
    if (std::ranges::count(table.columns(), *variable) > 0)
      return Invalid("{}: there are two columns {}", csv.Where(), Quoted(*variable));
    if (*variable != column)
      warnings.push_back(fmt::format("{}: the column {} is ${}", name, Quoted(column), *variable));
    table.add_columns(*variable);
  }
  std::map<std::string_view, std::string> remarks;  // The first place of each.
  for (size_t bytes = 0; bytes <= limits::kTableBytes;) {
    ASSIGN_OR_RETURN(const bool found, csv.Next());
    if (!found) break;
    for (size_t at = 0; at < csv.cells().size(); ++at) {
      const std::string& cell = csv.cells()[at];
      bytes += cell.size() + 2;
      if (!csv.header()[at].empty()) {
        table.add_values(cell);
        if (csv.separator() != ',' && RE2::FullMatch(cell, decimal_comma))
          remarks.try_emplace("numbers with a decimal comma are passed on as they are",
                              csv.Where());
      } else if (!cell.empty()) {
        // Programs write the row's number there.
        if (at > 0 || !ParseInteger<int64_t>(cell))
          return Invalid("{}: column {} has no name; the first row must name the columns",
                         csv.Where(), at + 1);
        remarks.try_emplace("the first column has no name, and is left out", csv.Where());
      }
    }
    if (bytes > limits::kTableBytes)
      return Invalid("{}: the table is above the limit of 16Mi", name);
  }
  for (const auto& [remark, where] : remarks)
    warnings.push_back(fmt::format("{}: {}", where, remark));
  return table;
}

}  // namespace

Result<v1::Table> ReadSweepFile(const SweepFile& file, std::vector<std::string>& warnings) {
  const std::string& name = file.path;
  ASSIGN_OR_RETURN(const std::string bytes,
                   ReadFile(name == "-" ? "/dev/stdin" : name, limits::kTableBytes));
  if (bytes.starts_with("PK\3\4"))
    return Invalid("{} is a workbook or an archive; save it as CSV", name);
  const Result<std::string> text = DecodeTextFile(bytes);
  if (!text.ok()) return Invalid("{}:{}", name, MessageOf(text.status()));
  const bool has_rows = file.kind == SweepFile::Kind::kRows;
  ASSIGN_OR_RETURN(v1::Table table, has_rows ? ReadRows(name, *text, warnings) : ReadLines(*text));
  if (!table.values().empty()) return table;
  return Invalid("{} has no {}", name, has_rows ? "row below its header" : "lines");
}

}  // namespace berth
