#include "sim/csv.h"

#include <algorithm>

#include "base/options.h"
#include "base/text.h"

namespace berth::sim {

CsvReader::CsvReader(std::string name, std::string_view text)
    : name_(std::move(name)), rest_(text) {
  const std::string_view first = SplitOnce(Trim(text), '\n').before;
  if (const size_t at = first.find_first_of(",;\t"); at != std::string_view::npos)
    separator_ = first[at];
  ReadRow(header_);
  for (std::string& column : header_) column = Lower(column);
}

bool CsvReader::HasColumn(std::string_view column) const {
  return std::ranges::find(header_, column) != header_.end();
}

bool CsvReader::ReadRow(std::vector<std::string>& cells) {
  while (!rest_.empty()) {
    const auto [line, rest] = SplitOnce(rest_, '\n');
    rest_ = rest.value_or("");
    ++line_;
    cells.assign(1, "");
    bool quoted = false;
    for (size_t at = 0; at < line.size(); ++at) {
      if (line[at] == '"' && !(quoted && line.substr(at).starts_with("\"\""))) {
        quoted = !quoted;
      } else if (line[at] == separator_ && !quoted) {
        cells.emplace_back();
      } else {
        cells.back() += line[at];
        at += line[at] == '"' ? 1 : 0;
      }
    }
    for (std::string& cell : cells) cell = std::string(Trim(cell));
    if (!std::ranges::all_of(cells, &std::string::empty)) return true;
  }
  return false;
}

Result<bool> CsvReader::Next() {
  if (!ReadRow(cells_)) return false;
  const auto beyond = std::span(cells_).subspan(std::min(cells_.size(), header_.size()));
  if (!std::ranges::all_of(beyond, &std::string::empty)) {
    return Invalid("{}: the line has {} cells, and the header {}", Where(), cells_.size(),
                   header_.size());
  }
  cells_.resize(header_.size());
  return true;
}

std::string_view CsvReader::Text(std::string_view column) const {
  const auto found = std::ranges::find(header_, column);
  return found == header_.end() ? std::string_view() : cells_[found - header_.begin()];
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
  if (!formula && text.find_first_of(",\"\n\r") == std::string_view::npos) return std::string(text);
  return fmt::format("\"{}{}\"", formula ? "'" : "", fmt::join(Split(text, '"'), "\"\""));
}

}  // namespace berth::sim
