#pragma once

#include "base/system.h"
#include "base/testing.h"
#include "store/database.h"

namespace berth {

// An empty database for the contract tests: a file, or the one of PostgreSQL's that the variable
// BERTH_TEST_DATABASE names. tests/test_postgres.py runs them on that.
class ScratchStore {
 public:
  ScratchStore() {
    if (const auto url = GetEnv("BERTH_TEST_DATABASE")) {
      location_ = Location::OfUrl(*url).value();
      Run("DROP SCHEMA IF EXISTS berth CASCADE");
    }
  }

  const Location& location() const { return location_; }
  std::unique_ptr<Database> Open() const { return location_.Open().value(); }
  void Run(const char* sql) const { ASSERT_OK(Open()->Run(sql)); }

 private:
  ScratchFolder folder_;
  Location location_ = Location::OfFile(folder_.path() / "log.db");
};

}  // namespace berth
