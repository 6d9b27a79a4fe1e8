#include "jobfile/sweep/sweep_checks.h"

#include <re2/re2.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <span>

#include "base/strings.h"
#include "text/csv.h"

namespace berth {
namespace {

using SheetRow = Sheet::Row;

// What a cell's text appears to be.
enum class CellKind : uint8_t {
  kEmpty,
  kNumber,  // Also a size, a duration or a date.
  kFile,
  kWord,  // Could be the name of a column or a unit.
  // A word that usually stands for a value, such as "auto" or "none".
  kOther,
};

bool IsData(CellKind kind) { return kind == CellKind::kNumber || kind == CellKind::kFile; }

CellKind KindOfCell(const std::string& cell) {
  static const RE2 number(
      R"([-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)? ?([KMGT]i?B?|ms|[smhd%])?|\d+[-/.:]\d[-\d/.:TZ+ ]*)");
  static const RE2 file(
      R"((?i)(~|\.\.?)?/.+|\w+://.+|.+\.(txt|[ct]sv|jsonl?|ya?ml|xml|gz|bz2|xz|zst|zip|tar|dat|)"
      R"(bin|f(ast)?[aq]|[bs]am|vcf|pdb|h5|nc|npy|npz|pkl|pt|parquet|png|jpe?g|tiff?|wav|mp[34]|)"
      R"(pdf|py|sh))");
  static const RE2 stands_for_value(
      "(?i)none|null|nil|n/?a|nan|-?inf|auto|default|all|true|false|yes|no|on|off|random|max|full|"
      "unlimited|base(line)?|latest|-+|\\d.*");
  if (cell.empty()) return CellKind::kEmpty;
  if (RE2::FullMatch(cell, number)) return CellKind::kNumber;
  if (RE2::FullMatch(cell, file)) return CellKind::kFile;
  return RE2::FullMatch(cell, stands_for_value) ? CellKind::kOther : CellKind::kWord;
}

std::string Written(const Sheet& sheet, const SheetRow& row) {
  return Quoted(fmt::to_string(fmt::join(std::span(row.cells).first(row.written_cells),
                                         std::string_view(&sheet.separator, 1))));
}

Status NotAJob(const Sheet& sheet, const SheetRow& row, std::string_view what,
               std::string_view remedy = "remove it") {
  return Invalid("{}: {} looks like {}; {}, or add --as-is if it is a job", row.line,
                 Written(sheet, row), what, remedy);
}

// Whether two values seem to belong to one series, as "s1" and "s2" do, or "a.fq" and "b.fq".
bool AreAlike(std::string first, std::string other) {
  static const RE2 digits(R"(\d+)");
  static const RE2 extension(R"(\.([A-Za-z]\w{0,6})$)");
  std::string own;
  std::string others;
  if (RE2::PartialMatch(first, extension, &own) && RE2::PartialMatch(other, extension, &others) &&
      own == others)
    return true;
  RE2::GlobalReplace(&first, digits, "0");
  RE2::GlobalReplace(&other, digits, "0");
  return first == other;
}

class SheetChecker {
 public:
  explicit SheetChecker(const Sheet& sheet)
      : sheet_(sheet), rows_(sheet.rows), width_(sheet.header.cells.size()), columns_(width_) {
    kinds_.reserve(rows_.size() * width_);
    for (size_t row = 0; row < rows_.size(); ++row) {
      for (size_t at = 0; at < width_; ++at) {
        const CellKind kind = kinds_.emplace_back(KindOfCell(rows_[row].cells[at]));
        Column& column = columns_[at];
        column.numbers += kind == CellKind::kNumber ? 1 : 0;
        column.words += kind == CellKind::kWord ? 1 : 0;
        if (kind == CellKind::kWord) column.last_word = row;
        if (IsData(kind)) column.first_data = std::min(column.first_data, row);
        if (IsData(kind)) column.last_data = row;
      }
    }
  }

  Status CheckHeader() const {
    const SheetRow& header = sheet_.header;
    // A few rows are enough to tell.
    const auto sample = std::span(rows_).first(std::min<size_t>(rows_.size(), 20));
    for (size_t at = 0; at < width_; ++at) {
      const std::string& name = header.cells[at];
      if (name.empty()) continue;
      const auto is_like_it = [&](const SheetRow& row) { return AreAlike(name, row.cells[at]); };
      if (!IsData(KindOfCell(name)) && Lower(name) != "true" && Lower(name) != "false" &&
          std::ranges::none_of(sample, is_like_it))
        continue;
      return Invalid(
          "{}: the file seems to have no header, because {} looks like a value; the first row must "
          "name the columns, or else name them with --columns, or add --as-is if it does",
          header.line, Quoted(name));
    }
    return width_ == 1 ? CheckOneColumn() : Ok();
  }

  Status CheckRows() const {
    for (size_t at = 0; at < rows_.size(); ++at) {
      const SheetRow& row = rows_[at];
      for (const std::string& cell : row.cells) RETURN_IF_ERROR(CheckCell(row, cell));
      if (IsHeading(at)) {
        return NotAJob(sheet_, row, "a header or a row of units",
                       "keep only one header, with no title above it and no units below");
      }
      if (IsTotal(at)) return NotAJob(sheet_, row, "a total");
      if (IsRemark(at)) return NotAJob(sheet_, row, "a remark or a row of units");
      if (LacksCells(at)) {
        return Invalid("{}: the line has {}, and the header {}; write the empty ones too", row.line,
                       Plural(static_cast<int64_t>(row.written_cells), "cell"), width_);
      }
    }
    return Ok();
  }

  // Whether the first row has words above columns of data.
  bool StartsWithHeading() const { return !rows_.empty() && IsHeading(0); }

 private:
  struct Column {
    bool IsNumeric() const { return numbers > words; }

    size_t numbers = 0;
    size_t words = 0;
    // These three are row indexes.
    size_t last_word = 0;
    size_t first_data = SIZE_MAX;
    size_t last_data = 0;
  };

  std::span<const CellKind> KindsInRow(size_t row) const {
    return std::span(kinds_).subspan(row * width_, width_);
  }

  // Splits one-column rows at `separator`. Returns nullopt unless that gives every row the same
  // number of cells, and at least two.
  static std::optional<Sheet> Resplit(std::span<const SheetRow> rows, char separator) {
    Sheet sheet;
    for (const SheetRow& row : rows) {
      std::vector<std::string>& cells = sheet.rows.emplace_back().cells;
      for (const std::string_view cell : Split(row.cells[0], separator))
        cells.emplace_back(Trim(cell));
      if (cells.size() < 2 || cells.size() != sheet.rows[0].cells.size()) return std::nullopt;
    }
    sheet.header = sheet.rows[0];
    return sheet;
  }

  // A header with one column may really be a title above the table, or several names with a
  // separator that the CSV reader does not know.
  Status CheckOneColumn() const {
    const std::string& name = sheet_.header.cells[0];
    std::vector<SheetRow> top = {sheet_.header};
    top.insert(top.end(), rows_.begin(), rows_.begin() + std::min<int64_t>(std::ssize(rows_), 20));
    bool is_title =
        name.starts_with("# ") ||
        (name.find(' ') != std::string::npos && rows_[0].follows_blank &&
         KindsInRow(0)[0] == CellKind::kWord && rows_.size() > 1 && !rows_[1].follows_blank);
    for (const char separator : {';', '\t'}) {
      const std::optional<Sheet> below = Resplit(std::span(top).subspan(1), separator);
      is_title = is_title || (below && SheetChecker(*below).StartsWithHeading());
    }
    if (is_title) {
      return Invalid("{}: {} looks like a title; remove it, or add --as-is if it names the column",
                     sheet_.header.line, Quoted(name));
    }
    for (const char separator : {'|', ' '}) {
      const std::optional<Sheet> all = Resplit(top, separator);
      if (!all || (separator == ' ' && !ParseDouble(all->rows[1].cells.back()))) continue;
      return Invalid(
          "{}: {} looks like several columns; put commas between them, or add --as-is if it is one",
          sheet_.header.line, Quoted(name));
    }
    return Ok();
  }

  // Whether the row looks like a header or a row of units. It must have no data, and hold the last
  // word of a column that has data further down. One such word can still be a value, like "cosine"
  // among learning rates. So it counts only if it is above all the column's data, follows a blank
  // line, or has another such word beside it.
  bool IsHeading(size_t row) const {
    const std::span<const CellKind> kinds = KindsInRow(row);
    if (std::ranges::any_of(kinds, IsData)) return false;
    size_t headed = 0;
    for (size_t at = 0; at < width_; ++at) {
      const Column& column = columns_[at];
      if (kinds[at] != CellKind::kWord || column.last_word != row || column.last_data <= row)
        continue;
      if (column.first_data > row || rows_[row].follows_blank || ++headed > 1)
        return !SharesWordWithData(row);
    }
    return false;
  }

  // Whether one of this row's words also occurs, in the same column, in a row that has data.
  bool SharesWordWithData(size_t row) const {
    for (size_t other = 0; other < rows_.size(); ++other) {
      if (std::ranges::none_of(KindsInRow(other), IsData)) continue;
      for (size_t at = 0; at < width_; ++at) {
        if (KindsInRow(row)[at] == CellKind::kWord &&
            rows_[other].cells[at] == rows_[row].cells[at])
          return true;
      }
    }
    return false;
  }

  bool IsTotal(size_t row) const {
    static const RE2 summary(R"((?i)(sum|all|overall|average|avg|mean):?)");
    if (row == 0) return false;
    const std::span<const CellKind> kinds = KindsInRow(row);
    const bool has_numbers = std::ranges::count(kinds, CellKind::kNumber) > 0;
    const std::string* label = nullptr;
    for (size_t at = 0; at < width_; ++at) {
      if (kinds[at] == CellKind::kEmpty || kinds[at] == CellKind::kNumber) continue;
      // A total may have a note beside it.
      if (label != nullptr) return has_numbers && IsTotalLabel(*label);
      label = &rows_[row].cells[at];
    }
    if (label != nullptr && IsTotalLabel(*label))
      return has_numbers || std::islower(static_cast<unsigned char>(label->front())) == 0;
    // Words such as "mean" can be values too, so the row is a total only if its numbers add up.
    const bool may_be = label != nullptr ? RE2::FullMatch(*label, summary)
                                         : kinds[0] == CellKind::kEmpty && columns_[0].words > 0;
    return may_be && has_numbers && row >= 2 && row + 1 == rows_.size() && SumsUp(row);
  }

  // Whether each number in the row is, to within 0.5%, the sum or the mean of those above it.
  bool SumsUp(size_t row) const {
    for (size_t at = 0; at < width_; ++at) {
      if (KindsInRow(row)[at] != CellKind::kNumber) continue;
      const double own = ParseDouble(rows_[row].cells[at]).value_or(0);
      double sum = 0;
      bool varies = false;
      for (const SheetRow& above : std::span(rows_).first(row)) {
        sum += ParseDouble(above.cells[at]).value_or(0);
        varies = varies || above.cells[at] != rows_[0].cells[at];
      }
      const auto is = [&](double figure) { return std::abs(own - figure) < std::abs(own) / 200; };
      if (!is(sum) && !(varies && is(sum / static_cast<double>(row)))) return false;
    }
    return true;
  }

  // Whether the row is a rule of dashes, or a lone phrase in a table whose other rows all have a
  // number beside their first cell.
  bool IsRemark(size_t row) const {
    const std::vector<std::string>& cells = rows_[row].cells;
    const auto is_rule = [](const std::string& cell) {
      return cell.find_first_not_of("-=") == std::string::npos;
    };
    if (width_ > 1 && std::ranges::all_of(cells, is_rule)) return true;
    return cells[0].find(' ') != std::string::npos &&
           std::all_of(cells.begin() + 1, cells.end(), std::mem_fn(&std::string::empty)) &&
           std::any_of(columns_.begin() + 1, columns_.end(), [&](const Column& one) {
             return one.numbers + 1 == rows_.size() && row > 0;
           });
  }

  // Whether the row is too short to be read safely. People often omit a last cell of text, and that
  // is accepted. But if a numeric column is missing or has a word, or there is only one cell, it is
  // unclear which cell was left out.
  bool LacksCells(size_t row) const {
    const size_t written = rows_[row].written_cells;
    bool is_short = false;
    bool is_unclear = written == 1;
    for (size_t at = 0; at < width_; ++at) {
      if (sheet_.header.cells[at].empty()) continue;
      is_short = is_short || at >= written;
      is_unclear = is_unclear || (columns_[at].IsNumeric() &&
                                  (at >= written || KindsInRow(row)[at] == CellKind::kWord));
    }
    return is_short && is_unclear;
  }

  Status CheckCell(const SheetRow& row, const std::string& cell) const {
    static const RE2 decimal_comma(R"([-+]?\d+([. \x{A0}\x{202F}]\d{3})*,\d+([eE][-+]?\d+)?)");
    static const RE2 failed_formula(R"(#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!))");
    if (sheet_.separator != ',' && RE2::FullMatch(cell, decimal_comma)) {
      return Invalid(
          "{}: {} may have a decimal comma, which most programs misread; write a point, or add "
          "--as-is to pass it on",
          row.line, Quoted(cell));
    }
    if (cell.starts_with('#') && RE2::FullMatch(cell, failed_formula)) {
      return Invalid("{}: {} is a spreadsheet's error; correct it, or add --as-is to pass it on",
                     row.line, Quoted(cell));
    }
    return Ok();
  }

  const Sheet& sheet_;
  const std::vector<SheetRow>& rows_;
  size_t width_;
  std::vector<Column> columns_;
  std::vector<CellKind> kinds_;  // Row by row.
};

Status RemoveRepeatedHeaders(Sheet& sheet) {
  const std::vector<std::string>& names = sheet.header.cells;
  const auto is_repeat = [&](const SheetRow& row) {
    return std::ranges::equal(row.cells, names, {}, Lower, Lower);
  };
  // With a single column of words, a row that equals the header could just as well be a value.
  if (names.size() == 1) {
    const auto repeat = std::ranges::find_if(sheet.rows, is_repeat);
    if (repeat != sheet.rows.end() && std::ranges::any_of(sheet.rows, [&](const SheetRow& row) {
          return !is_repeat(row) && !IsData(KindOfCell(row.cells[0]));
        }))
      return NotAJob(sheet, *repeat, "the header again");
  }
  std::erase_if(sheet.rows, is_repeat);
  const std::set<std::string> known(names.begin(), names.end());
  for (const SheetRow& row : sheet.rows) {
    if (known.contains(row.cells[0]) && std::set(row.cells.begin(), row.cells.end()) == known)
      return NotAJob(sheet, row, "the header in another order", "give all rows one order");
  }
  return Ok();
}

}  // namespace

Status CheckComments(const Sheet& sheet) {
  const auto has_hash = [](const SheetRow& row) { return row.cells[0].starts_with('#'); };
  const bool all_have_one = std::ranges::all_of(sheet.rows, has_hash);
  for (const SheetRow& row : sheet.rows) {
    if (row.cells[0].starts_with("```")) return NotAJob(sheet, row, "a Markdown fence");
    if (has_hash(row) && !all_have_one) return NotAJob(sheet, row, "a comment");
  }
  return Ok();
}

Status CheckSheet(Sheet& sheet) {
  RETURN_IF_ERROR(RemoveRepeatedHeaders(sheet));
  if (sheet.rows.empty()) return Ok();
  const SheetChecker check(sheet);
  if (sheet.header.line > 0) RETURN_IF_ERROR(check.CheckHeader());
  RETURN_IF_ERROR(CheckComments(sheet));
  return check.CheckRows();
}

}  // namespace berth
