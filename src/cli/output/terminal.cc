#include "cli/output/terminal.h"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <clocale>
#include <cstdio>
#include <cwchar>

#include "base/os/system.h"
#include "base/strings.h"

namespace berth::cli {
namespace {

// A cell wider than this does not widen its column. It only shifts the rest of its own row.
constexpr size_t kMaxColumnWidth = 80;
constexpr size_t kRowsPerBatch = 10'000;

bool UsesColour() {
  static const bool kUses =
      isatty(STDOUT_FILENO) == 1 && !GetEnv("NO_COLOR") && GetEnv("TERM") != "dumb";
  return kUses;
}

// The cell's width in terminal columns. Some characters take two.
size_t WidthOf(const Cell& cell) {
  const std::string text = Printable(cell.text);
  if (std::ranges::all_of(text, [](char c) { return (c & 0x80) == 0; })) return text.size();
  [[maybe_unused]] static const char* const kLocale = std::setlocale(LC_CTYPE, "C.UTF-8");
  std::wstring wide(text.size(), L'\0');
  wide.resize(std::min(std::mbstowcs(wide.data(), text.c_str(), wide.size()), wide.size()));
  const int width = wcswidth(wide.data(), wide.size());
  return width > 0 ? width : wide.size();
}

}  // namespace

void Print(std::string_view data) {
  if (!data.empty()) std::fwrite(data.data(), 1, data.size(), stdout);
}

bool Flush() { return std::fflush(stdout) == 0 && std::ferror(stdout) == 0; }

void PrintNote(std::string_view message) {
  Flush();
  std::fputs(fmt::format("berth: {}\n", Printable(message)).c_str(), stderr);
}

Colour ColourOf(v1::JobState state) {
  switch (state) {
    case v1::JOB_STATE_QUEUED: return Colour::kYellow;
    case v1::JOB_STATE_ACTIVE: return Colour::kBlue;
    case v1::JOB_STATE_SUCCEEDED: return Colour::kGreen;
    case v1::JOB_STATE_FAILED:
    case v1::JOB_STATE_REJECTED: return Colour::kRed;
    default: return Colour::kFaint;
  }
}

std::string Cell::Render() const {
  constexpr std::array kCodes = {0, 1, 2, 31, 32, 33, 34};
  if (colour == Colour::kPlain || !UsesColour()) return Printable(text);
  return fmt::format("\x1b[{}m{}\x1b[0m", kCodes.at(static_cast<size_t>(colour)), Printable(text));
}

Table::Table(const std::vector<std::string>& headings) : rows_(1) {
  for (const std::string& heading : headings) rows_[0].emplace_back(heading, Colour::kBold);
}

void Table::Add(std::vector<Cell> row) {
  rows_.push_back(std::move(row));
  if (rows_.size() == kRowsPerBatch) Print();
}

void Table::AddField(std::string label, Cell value) {
  if (!value.text.empty()) Add({{std::move(label), Colour::kBold}, std::move(value)});
}

void Table::Print() {
  for (const auto& row : rows_) {
    widths_.resize(std::max(widths_.size(), row.size()));
    for (size_t i = 0; i < row.size(); ++i) {
      if (const size_t width = WidthOf(row[i]); width <= kMaxColumnWidth)
        widths_[i] = std::max(widths_[i], width);
    }
  }
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      line += row[i].Render();
      if (i + 1 < row.size())
        line.append(widths_[i] - std::min(widths_[i], WidthOf(row[i])) + 2, ' ');
    }
    cli::Print(line.erase(line.find_last_not_of(' ') + 1) + "\n");
  }
  rows_.clear();
}

}  // namespace berth::cli
