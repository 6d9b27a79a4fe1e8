#include "jobfile/sweep/sweep_file.h"

#include <re2/re2.h>

#include "base/os/files.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "jobfile/sweep/sweep_checks.h"
#include "model/validation/names.h"
#include "text/csv.h"

namespace berth {
namespace {

Status InFile(const SweepFile& file, const Status& from_line) {
  return from_line.ok() ? from_line : Invalid("{}:{}", file.path, MessageOf(from_line));
}

Result<v1::Table> ReadLines(const SweepFile& file, std::string_view text) {
  Sheet sheet;
  int64_t number = 0;
  for (const std::string_view line : Split(text, '\n')) {
    ++number;
    if (!Trim(line).empty()) sheet.rows.push_back({number, {std::string(Trim(line))}, 1});
  }
  if (!file.as_is) RETURN_IF_ERROR(InFile(file, CheckComments(sheet)));
  v1::Table table;
  table.add_columns("BERTH_LINE");
  for (Sheet::Row& row : sheet.rows) table.add_values(std::move(row.cells[0]));
  return table;
}

// Turns a column's name into the name of a shell variable: "Sepal.Length" becomes "Sepal_Length".
Result<std::string> VariableFor(const std::string& column) {
  std::string name = column;
  RE2::GlobalReplace(&name, "[^A-Za-z0-9_]+", "_");
  if (std::isdigit(name[0]) != 0 || name == "_") {
    return Invalid(
        "{} cannot be the name of a variable; the first row must name the columns, or else name "
        "them with --columns",
        Quoted(column));
  }
  if (name == "PATH" || name == "PWD" || name == "CUDA_VISIBLE_DEVICES" ||
      name.starts_with("BERTH_"))
    return Invalid("the column {} would replace a variable that the job needs; rename it",
                   Quoted(column));
  return name;
}

Result<Sheet> ReadSheet(const SweepFile& file, std::string_view text) {
  CsvReader csv(file.path, text, file.columns);
  RETURN_IF_ERROR(Within(csv.Where(), CheckCount("columns", csv.header().size())));
  if (csv.header().size() == 1 && csv.header()[0].starts_with("```"))
    return Invalid("{}: remove the Markdown fence", csv.Where());
  Sheet sheet{.header = {csv.line(), csv.header()}, .separator = csv.separator()};
  for (size_t bytes = 0; bytes <= limits::kTableBytes;) {
    ASSIGN_OR_RETURN(const bool found, csv.Next());
    if (!found) return sheet;
    for (size_t at = 0; at < csv.cells().size(); ++at) {
      const std::string& cell = csv.cells()[at];
      bytes += cell.size() + 2;
      // An unnamed first column of integers is accepted, because programs write row numbers that
      // way.
      if (csv.header()[at].empty() && !cell.empty() && (at > 0 || !ParseInteger<int64_t>(cell))) {
        return Invalid(
            "{}: column {} has no name; the first row must name the columns, with no title above "
            "it, or else name them with --columns",
            csv.Where(), at + 1);
      }
    }
    sheet.rows.push_back({csv.line(), csv.cells(), csv.written_cells(), csv.follows_blank()});
  }
  return Invalid("{}: the table is above the limit of 16Mi", file.path);
}

Result<v1::Table> ReadRows(const SweepFile& file, std::string_view text,
                           std::vector<std::string>& warnings) {
  ASSIGN_OR_RETURN(Sheet sheet, ReadSheet(file, text));
  const std::vector<std::string>& header = sheet.header.cells;
  const std::string where =
      file.columns.empty() ? fmt::format("{}:{}", file.path, sheet.header.line) : "--columns";
  v1::Table table;
  for (const std::string& column : header) {
    if (column.empty()) continue;
    const Result<std::string> variable = VariableFor(column);
    RETURN_IF_ERROR(Within(where, variable.status()));
    if (std::ranges::count(table.columns(), *variable) > 0)
      return Invalid("{}: there are two columns {}", where, Quoted(*variable));
    if (*variable != column) {
      warnings.push_back(
          fmt::format("{}: the column {} is ${}", file.path, Quoted(column), *variable));
    }
    table.add_columns(*variable);
  }
  if (!file.as_is) RETURN_IF_ERROR(InFile(file, CheckSheet(sheet)));
  if (!sheet.rows.empty() && header[0].empty() && !sheet.rows[0].cells[0].empty())
    warnings.push_back(where + ": the first column has no name, and is left out");
  for (Sheet::Row& row : sheet.rows) {
    for (size_t at = 0; at < header.size(); ++at) {
      if (!header[at].empty()) table.add_values(std::move(row.cells[at]));
    }
  }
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
  RETURN_IF_ERROR(InFile(file, text.status()));
  const bool has_rows = file.kind == SweepFile::Kind::kRows;
  ASSIGN_OR_RETURN(v1::Table table,
                   has_rows ? ReadRows(file, *text, warnings) : ReadLines(file, *text));
  if (!table.values().empty()) return table;
  if (table.columns().empty() || !has_rows || !file.columns.empty())
    return Invalid("{} has no lines", name);
  return Invalid("{} has no row below its header; if it has no header, add --columns", name);
}

}  // namespace berth
