#pragma once

#include <memory>
#include <optional>

#include "base/state_folder.h"
#include "model/model.h"
#include "store/log.h"
#include "views/views.h"

namespace berth {

// Nobody knows how many numbers lost rows have used, so at least so many are left out.
inline constexpr uint64_t kNumbersSkipped = 1'000'000;

// On PostgreSQL both are one database.
struct Stores {
  static Stores In(const StateFolder& folder) {
    return {Location::OfFile(folder.log()), Location::OfFile(folder.views())};
  }

  Location log;
  Location views;
};

struct Recovered {
  Stores stores;
  std::unique_ptr<Log> log;
  std::unique_ptr<Views> views;
  Model model;                // After the last row that has been read.
  size_t replayed_bytes = 0;  // Of the rows after the snapshot.
};

// The steps of Recover, for a standby. CatchUp reads what is new, and may be repeated after an
// error. TakeOver shuts out the last writer, and reads the rest.
Result<Recovered> OpenStores(const Stores& stores);
Status CatchUp(Recovered& recovered);
Status TakeOver(Recovered& recovered);

// Opens the stores and rebuilds the state from the snapshot and the rows after it. No policy runs
// and nothing is launched. Damage is a kDataLoss that names the place; if there is any, and
// `recover_to` is given, the rows after that one are given up instead.
Result<Recovered> Recover(const StateFolder& folder, std::optional<uint64_t> recover_to);

}  // namespace berth
