#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace berth {

// Reads a table with a header. Cells are apart by commas, or by the semicolons or tabs that some
// spreadsheets write, and may be quoted, also over several lines. Errors start with "NAME:LINE: ".
class CsvReader {
 public:
  // `text` must outlive it.
  CsvReader(std::string name, std::string_view text);

  const std::vector<std::string>& header() const { return header_; }
  // One for each column.
  const std::vector<std::string>& cells() const { return cells_; }
  char separator() const { return separator_; }
  // Columns are named in lower case, and found in any.
  bool HasColumn(std::string_view column) const;
  // Moves to the next row that is not blank. False at the end.
  Result<bool> Next();

  // Empty if there is no such column.
  std::string_view Text(std::string_view column) const;
  Result<int64_t> Integer(std::string_view column, int64_t most) const;
  std::string Where() const { return fmt::format("{}:{}", name_, line_); }

 private:
  bool ReadRow(std::vector<std::string>& cells);
  std::string ReadCell();

  std::string name_;
  std::string_view rest_;
  char separator_;
  int64_t line_ = 0;
  int64_t lines_read_ = 0;
  bool quote_is_open_ = false;
  std::vector<std::string> columns_;
  std::vector<std::string> header_;
  std::vector<std::string> cells_;
};

// Quoted if it needs that, and never something that a spreadsheet would take for a formula.
std::string CsvCell(std::string_view text);

}  // namespace berth
