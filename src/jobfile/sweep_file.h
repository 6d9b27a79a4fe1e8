#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "berth/v1/types.pb.h"

namespace berth {

// A file with a line or a CSV row for each member of an array.
struct SweepFile {
  enum class Kind { kLines, kRows };

  Kind kind = Kind::kLines;
  std::string path;  // "-" is stdin.
};

// Blank lines and rows are left out. Errors and warnings start with the file's name.
Result<v1::Table> ReadSweepFile(const SweepFile& file, std::vector<std::string>& warnings);

}  // namespace berth
