// Reads the files of --each-line and --each-row.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "berth/v1/types.pb.h"

namespace berth {

// A sweep is an array with one member for each line, or each CSV row, of a file.
struct SweepFile {
  enum class Kind { kLines, kRows };

  auto operator<=>(const SweepFile&) const = default;

  Kind kind = Kind::kLines;
  std::string path;                  // "-" means stdin. Empty if the job has no sweep.
  std::vector<std::string> columns;  // The columns' names, for a CSV file with no header.
  bool as_is = false;                // Turns off the checks in sweep_checks.h.
};

// Reads the file into a table with a row for each member. Blank lines are skipped. Unless `as_is`
// is set, so are repeats of the header, and a line that does not look like a job is an error.
// Errors and warnings start with the file's name.
Result<v1::Table> ReadSweepFile(const SweepFile& file, std::vector<std::string>& warnings);

}  // namespace berth
