// What in a sweep's file may not be meant as it would be read: a title, a missing header, units, a
// total, a comment. Each error starts with the number of the line, and says what to do.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"

namespace berth {

struct Sheet {
  struct Row {
    int64_t line = 0;
    std::vector<std::string> cells;  // One for each column.
    size_t written_cells = 0;        // The others are empty.
    bool follows_blank = false;
  };

  Row header;  // Its line is 0 if it is not from the file.
  std::vector<Row> rows;
  char separator = ',';
};

// For the rows of a file that has a line for each job.
Status CheckComments(const Sheet& sheet);

// Also removes the repeats of the header, which joining files leaves.
Status CheckSheet(Sheet& sheet);

}  // namespace berth
