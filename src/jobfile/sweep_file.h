#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "berth/v1/types.pb.h"

namespace berth {

// A file with a line or a CSV row for each member of an array.
struct SweepFile {
  enum class Kind { kLines, kRows };

  auto operator<=>(const SweepFile&) const = default;

  Kind kind = Kind::kLines;
  std::string path;                  // "-" is stdin, and empty is no file.
  std::vector<std::string> columns;  // For rows that have no header.
  bool as_is = false;                // Nothing is refused or left out for how it looks.
};

// Blank lines and rows are left out, and so are repeats of the header. What may not be meant as a
// job is refused. Errors and warnings start with the file's name.
Result<v1::Table> ReadSweepFile(const SweepFile& file, std::vector<std::string>& warnings);

}  // namespace berth
