#include "text/csv.h"

#include <re2/re2.h>

#include <algorithm>

#include "base/strings.h"
#include "text/options.h"

namespace berth {

namespace {

// Looks at the first line that is not blank. A tab wins over a semicolon, and a semicolon over a
// comma, because files with those separators leave the commas in their cells unquoted.
char FindSeparator(std::string_view text) {
  constexpr std::string_view kSeparators = "\t;,";
  size_t best = std::string_view::npos;
  bool quoted = false;
  for (const char c : text.substr(std::min(text.find_first_not_of(" \t\n"), text.size()))) {
    quoted = quoted != (c == '"');
    if (quoted) continue;
    if (c == '\n') break;
    best = std::min(best, kSeparators.find(c));
  }
  return best != std::string_view::npos ? kSeparators[best] : ',';
}

}  // namespace

CsvReader::CsvReader(std::string name, std::string_view text, std::vector<std::string> header)
    : name_(std::move(name)),
      rest_(text),
      separator_(header.size() == 1 ? ',' : FindSeparator(text)),
      header_(std::move(header)) {
  // Excel declares the separator in a first line such as "sep=;".
  if (rest_.starts_with("sep=") && rest_.find('\n') == 5) {
    separator_ = rest_[4];
    rest_.remove_prefix(6);
    ++lines_read_;
  }
  if (header_.empty()) ReadRow(header_);
  std::ranges::transform(header_, std::back_inserter(columns_), Lower);
}

bool CsvReader::HasColumn(std::string_view column) const {
  return std::ranges::find(columns_, column) != columns_.end();
}

// Reads up to the next separator or the end of the line. A quote is special only at the start of a
// cell.
std::string CsvReader::ReadCell() {
  std::string cell;
  const size_t start = rest_.find_first_not_of(' ');
  const bool is_quoted = start != std::string_view::npos && rest_[start] == '"';
  if (is_quoted) {
    rest_.remove_prefix(start);
    for (bool first = true; rest_.starts_with('"'); first = false) {
      const auto [inside, after] = SplitOnce(rest_.substr(1), '"');
      cell.append(first ? "" : "\"").append(inside);
      if (!after) quote_error_.Update(Invalid("{}: a quote is not closed", Where()));
      rest_ = after.value_or("");
    }
    lines_read_ += std::ranges::count(cell, '\n');
  }
  const size_t end = std::min(rest_.find_first_of(std::string{separator_, '\n'}), rest_.size());
  if (is_quoted && !Trim(rest_.substr(0, end)).empty()) {
    quote_error_.Update(Invalid(
        "{}: {} follows a closing quote; quote the whole cell, and double the quotes within it",
        Where(), Quoted(rest_.substr(0, end))));
  }
  cell += rest_.substr(0, end);
  rest_.remove_prefix(end);
  return std::string(Trim(cell));
}

bool CsvReader::ReadRow(std::vector<std::string>& cells) {
  for (follows_blank_ = false; !rest_.empty(); follows_blank_ = true) {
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
  RETURN_IF_ERROR(quote_error_);
  if (!found) return false;
  written_cells_ = cells_.size();
  // Extra cells are refused even if they are empty: an unquoted comma in a value may have shifted
  // the later columns.
  if (cells_.size() > header_.size()) {
    return Invalid(
        "{}: the line has {} cells, and the header {}; put a value that holds {} in quotes, and "
        "let the first row name every column, with no title above it",
        Where(), cells_.size(), header_.size(),
        separator_ == '\t' ? "a tab" : Quoted({&separator_, 1}));
  }
  cells_.resize(header_.size());
  return true;
}

std::string_view CsvReader::Text(std::string_view column) const {
  const auto found = std::ranges::find(columns_, column);
  return found == columns_.end() ? std::string_view() : cells_[found - columns_.begin()];
}

Result<int64_t> CsvReader::Integer(std::string_view column, int64_t max) const {
  // A spreadsheet may write 12000 as 1.2000E+04.
  const std::string_view text = Text(column);
  const auto scaled =
      text.find_first_of("eE") != std::string_view::npos ? ParseDouble(text) : std::nullopt;
  Result<int64_t> number =
      ParseIntegerBetween(scaled ? fmt::format("{:f}", *scaled) : std::string(text), 0, max);
  if (number.ok()) return number;
  if (!HasColumn(column)) return Invalid("{}: the header has no column {}", Where(), column);
  return Within(fmt::format("{}: {}", Where(), column), number.status());
}

bool IsTotalLabel(const std::string& cell) {
  static const RE2 total(
      R"((?i)((grand |sub[- ]?)?total(s|e|es|t)?|totaal|gesamt\w*|summe|summa|suma|somme|итого|)"
      R"(合计|总计|合計)( ?\(.*\)| ?:.*)?)");
  return RE2::FullMatch(cell, total);
}

std::string CsvCell(std::string_view text) {
  const bool formula = text.find_first_of("=+-@\t\r") == 0;
  if (!formula && text.find_first_of(",;\t\"\n\r") == std::string_view::npos)
    return std::string(text);
  return fmt::format("\"{}{}\"", formula ? "'" : "", fmt::join(Split(text, '"'), "\"\""));
}

}  // namespace berth
