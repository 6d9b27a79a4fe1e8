#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace berth::sim {

// Reads a table with a header, a row to a line. Cells are apart by commas, or by the semicolons or
// tabs that some spreadsheets write, and may be quoted. Errors start with "NAME:LINE: ".
class CsvReader {
 public:
  // `text` must outlive it.
  CsvReader(std::string name, std::string_view text);

  bool HasColumn(std::string_view column) const;
  // Moves to the next row that is not blank. False at the end.
  Result<bool> Next();

  // Empty if there is no such column.
  std::string_view Text(std::string_view column) const;
  Result<int64_t> Integer(std::string_view column, int64_t most) const;
  std::string Where() const { return fmt::format("{}:{}", name_, line_); }

 private:
  bool ReadRow(std::vector<std::string>& cells);

  std::string name_;
  std::string_view rest_;
  char separator_ = ',';
  int64_t line_ = 0;
  std::vector<std::string> header_;
  std::vector<std::string> cells_;
};

// Quoted if it needs that, and never something that a spreadsheet would take for a formula.
std::string CsvCell(std::string_view text);

}  // namespace berth::sim
