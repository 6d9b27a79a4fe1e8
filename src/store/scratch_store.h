// A database for the tests that SQLite and PostgreSQL must both pass.
#pragma once

#include "base/os/system.h"
#include "base/testing.h"
#include "store/database.h"

namespace berth {

// An empty database. It is a temporary SQLite file, unless BERTH_TEST_DATABASE holds a PostgreSQL
// URL, as it does under tests/test_postgres.py. That database's schema "berth" is dropped.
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
