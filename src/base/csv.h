#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace berth {

// Reads a table with a header. Cells are apart by commas, or by the semicolons or tabs that some
// spreadsheets write, and may be quoted, also over several lines. The first row tells which.
// Errors start with "NAME:LINE: ".
class CsvReader {
 public:
  // `text` must outlive it. With `header`, the text has none of its own.
  CsvReader(std::string name, std::string_view text, std::vector<std::string> header = {});

  const std::vector<std::string>& header() const { return header_; }
  // One for each column.
  const std::vector<std::string>& cells() const { return cells_; }
  // How many of them the row has written out. The rest are empty.
  size_t written_cells() const { return written_cells_; }
  // Where the row starts, and whether a blank one is before it.
  int64_t line() const { return line_; }
  bool follows_blank() const { return follows_blank_; }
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
  size_t written_cells_ = 0;
  bool follows_blank_ = false;
  Status fault_;  // The first wrong quote.
  std::vector<std::string> columns_;
  std::vector<std::string> header_;
  std::vector<std::string> cells_;
};

// Whether it is what a spreadsheet puts beside its sums.
bool NamesTotal(const std::string& cell);

// Quoted if it needs that, and never something that a spreadsheet would take for a formula.
std::string CsvCell(std::string_view text);

}  // namespace berth
