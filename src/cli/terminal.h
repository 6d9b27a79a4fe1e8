// Data goes to stdout, and everything else to stderr. Users' text is shown with its control
// characters escaped, so that it cannot drive the terminal.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "berth/v1/types.pb.h"

namespace berth::cli {

// To stdout, buffered and as it is.
void Print(std::string_view data);
// False if anything could not be written.
bool Flush();
// "berth: MESSAGE" on stderr.
void Note(std::string_view message);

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

// Aligned columns.
class Table {
 public:
  Table() = default;
  explicit Table(const std::vector<std::string>& headings);

  void Add(std::vector<Cell> row);
  // A row of a two-column table, unless the value is empty.
  void AddFact(std::string label, Cell value);
  void Print() const;

 private:
  std::vector<std::vector<Cell>> rows_;
};

}  // namespace berth::cli
