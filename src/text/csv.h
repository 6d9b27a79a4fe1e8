// Reading and writing CSV, in the variants that spreadsheets produce.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace berth {

// Reads a table row by row. The separator is a comma, a semicolon or a tab, and is detected from
// the first row. A quoted cell may span several lines. Errors start with "NAME:LINE: ".
class CsvReader {
 public:
  // `name` is used in errors, and `text` must outlive the reader. The first row is the header,
  // unless `header` is given.
  CsvReader(std::string name, std::string_view text, std::vector<std::string> header = {});

  const std::vector<std::string>& header() const { return header_; }
  // The current row, with one cell for each column.
  const std::vector<std::string>& cells() const { return cells_; }
  // How many cells the row has in the text. A short row is padded with empty ones.
  size_t written_cells() const { return written_cells_; }
  // The line on which the current row starts, and whether a blank row comes before it.
  int64_t line() const { return line_; }
  bool follows_blank() const { return follows_blank_; }
  char separator() const { return separator_; }
  // Pass column names in lower case. They match the header in any case.
  bool HasColumn(std::string_view column) const;
  // Moves to the next row that is not blank. False at the end.
  Result<bool> Next();

  // The current row's cell in `column`; empty if there is no such column.
  std::string_view Text(std::string_view column) const;
  // The same cell as a whole number from 0 to `max`.
  Result<int64_t> Integer(std::string_view column, int64_t max) const;
  std::string Where() const { return fmt::format("{}:{}", name_, line_); }

 private:
  bool ReadRow(std::vector<std::string>& cells);
  std::string ReadCell();

  std::string name_;
  std::string_view rest_;
  char separator_;
  int64_t line_ = 0;
  int64_t lines_read_ = 0;
  size_t written_cells_ = 0;
  bool follows_blank_ = false;
  Status quote_error_;  // The first quoting error, which Next() returns.
  std::vector<std::string> columns_;
  std::vector<std::string> header_;
  std::vector<std::string> cells_;
};

// Whether `cell` labels a spreadsheet's row of sums: "Total", "Subtotal:", "Summe" and the like.
bool IsTotalLabel(const std::string& cell);

// Formats one cell, in quotes if it needs them. Text that a spreadsheet would run as a formula,
// such as "=A1", gets an apostrophe before it.
std::string CsvCell(std::string_view text);

}  // namespace berth
