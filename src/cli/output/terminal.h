// Terminal output. Data goes to stdout, and everything else to stderr. Notes and table cells have
// their control characters escaped, so that users' text cannot drive the terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/types.pb.h"

namespace berth::cli {

// Writes to stdout, buffered and without escaping.
void Print(std::string_view data);
// Flushes stdout. Returns false if any write to it has failed.
bool Flush();
// Prints "berth: MESSAGE" on stderr, after flushing stdout.
void PrintNote(std::string_view message);

enum class Colour { kPlain, kBold, kFaint, kRed, kGreen, kYellow, kBlue };

Colour ColourOf(v1::JobState state);

struct Cell {
  // NOLINTBEGIN(google-explicit-constructor): most cells are just text.
  Cell(std::string text, Colour colour = Colour::kPlain) : text(std::move(text)), colour(colour) {}
  Cell(const char* text) : text(text) {}
  // NOLINTEND(google-explicit-constructor)

  // Escaped and, if stdout is a terminal and NO_COLOR is not set, coloured.
  std::string Render() const;

  std::string text;
  Colour colour = Colour::kPlain;
};

// Prints rows in aligned columns, in bounded memory. Rows are held back until Print, or until there
// are 10,000, which Add then prints. So in a longer table a column can widen from one such batch to
// the next. It never narrows.
class Table {
 public:
  Table() = default;
  explicit Table(const std::vector<std::string>& headings);

  void Add(std::vector<Cell> row);
  // Adds a row of a label and its value. Does nothing if the value is empty.
  void AddField(std::string label, Cell value);
  // Prints the rows that are held back.
  void Print();

 private:
  std::vector<std::vector<Cell>> rows_;
  std::vector<size_t> widths_;
};

}  // namespace berth::cli
