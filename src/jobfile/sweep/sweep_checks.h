// Heuristics that find lines of a sweep file that are probably not meant as jobs: a title, a
// missing header, a row of units, a total or a comment. Each error starts with the line's number,
// and says what to do. --as-is turns these checks off.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace berth {

// A sweep file, split into rows and cells.
struct Sheet {
  struct Row {
    int64_t line = 0;
    std::vector<std::string> cells;  // One for each column.
    size_t written_cells = 0;        // How many cells the line had. The rest are empty padding.
    bool follows_blank = false;
  };

  Row header;  // Its `line` is 0 if the names came from --columns.
  std::vector<Row> rows;
  char separator = ',';
};

// Refuses Markdown fences, and rows that start with "#" unless every row does. This is the only
// check for --each-line.
Status CheckComments(const Sheet& sheet);

// Runs all the checks, for --each-row. Also removes repeats of the header, which are left when
// files are concatenated.
Status CheckSheet(Sheet& sheet);

}  // namespace berth
