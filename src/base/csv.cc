#include "base/csv.h"

#include <algorithm>

#include "base/options.h"
#include "base/text.h"

namespace berth {

namespace {

// By the first line that has any outside quotes. Whoever writes tabs or semicolons does not quote
// commas.
char FindSeparator(std::string_view text) {
  constexpr std::string_view kSeparators = "\t;,";
  size_t best = std::string_view::npos;
  bool quoted = false;
  for (const char c : text) {
    quoted = quoted != (c == '"');
    if (quoted) continue;
    if (c == '\n' && best != std::string_view::npos) break;
    best = std::min(best, kSeparators.find(c));
  }
  return best != std::string_view::npos ? kSeparators[best] : ',';
}

}  // namespace

CsvReader::CsvReader(std::string name, std::string_view text)
    : name_(std::move(name)), rest_(text), separator_(FindSeparator(text)) {
  // Excel's own way to say it.
  if (rest_.starts_with("sep=") && rest_.find('\n') == 5) {
    separator_ = rest_[4];
    rest_.remove_prefix(6);
    ++lines_read_;
  }
  ReadRow(header_);
  std::ranges::transform(header_, std::back_inserter(columns_), Lower);
}

bool CsvReader::HasColumn(std::string_view column) const {
  return std::ranges::find(columns_, column) != columns_.end();
}

// Up to the separator or the end of the line. A quote counts only at the start.
std::string CsvReader::ReadCell() {
  std::string cell;
  const size_t start = rest_.find_first_not_of(' ');
  if (start != std::string_view::npos && rest_[start] == '"') {
    rest_.remove_prefix(start);
    for (bool first = true; rest_.starts_with('"'); first = false) {
      const auto [inside, after] = SplitOnce(rest_.substr(1), '"');
      cell.append(first ? "" : "\"").append(inside);
      quote_is_open_ = !after;
      rest_ = after.value_or("");
    }
    lines_read_ += std::ranges::count(cell, '\n');
  }
  const size_t end = std::min(rest_.find_first_of(std::string{separator_, '\n'}), rest_.size());
  cell += rest_.substr(0, end);
  rest_.remove_prefix(end);
  return std::string(Trim(cell));
}

bool CsvReader::ReadRow(std::vector<std::string>& cells) {
  while (!rest_.empty()) {
    line_ = ++lines_read_;
    cells.clear();
    for (bool more = true; more;) {
      cells.push_back(ReadCell());
      more = !rest_.empty() && rest_[0] != '\n';
      rest_.remove_prefix(rest_.empty() ? 0 : 1);
    }
    if (!std::ranges::all_of(cells, &std::string::empty)) return true;
  }
  return false;
}

Result<bool> CsvReader::Next() {
  const bool found = ReadRow(cells_);
  if (quote_is_open_) return Invalid("{}: a quote is not closed", Where());
  if (!found) return false;
  const auto beyond = std::span(cells_).subspan(std::min(cells_.size(), header_.size()));
  if (!std::ranges::all_of(beyond, &std::string::empty)) {
    return Invalid(
        "{}: the line has {} cells, and the header {}; the first row must name the columns",
        Where(), cells_.size(), header_.size());
  }
  cells_.resize(header_.size());
  return true;
}

std::string_view CsvReader::Text(std::string_view column) const {
  const auto found = std::ranges::find(columns_, column);
  return found == columns_.end() ? std::string_view() : cells_[found - columns_.begin()];
}

Result<int64_t> CsvReader::Integer(std::string_view column, int64_t most) const {
  // A spreadsheet may write 12000 as 1.2000E+04.
  const std::string_view text = Text(column);
  const auto scaled =
      text.find_first_of("eE") != std::string_view::npos ? ParseDouble(text) : std::nullopt;
  Result<int64_t> number =
      ParseIntegerBetween(scaled ? fmt::format("{:f}", *scaled) : std::string(text), 0, most);
  if (number.ok()) return number;
  if (!HasColumn(column)) return Invalid("{}: the header has no column {}", Where(), column);
  return Within(fmt::format("{}: {}", Where(), column), number.status());
}

std::string CsvCell(std::string_view text) {
  const bool formula = text.find_first_of("=+-@\t\r") == 0;
  if (!formula && text.find_first_of(",;\t\"\n\r") == std::string_view::npos)
    return std::string(text);
  return fmt::format("\"{}{}\"", formula ? "'" : "", fmt::join(Split(text, '"'), "\"\""));
}

}  // namespace berth
