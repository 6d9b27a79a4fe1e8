#pragma once

#include <memory>
#include <optional>

#include "base/state_folder.h"
#include "model/model.h"
#include "store/log.h"
#include "views/views.h"

namespace berth {

struct Recovered {
  std::unique_ptr<Log> log;
  std::unique_ptr<Views> views;
  Model model;                // After the log's last row.
  size_t replayed_bytes = 0;  // Of the rows after the snapshot.
};

// Opens the stores and rebuilds the state from the snapshot and the rows after it. No policy runs
// and nothing is launched. Damage is a kDataLoss that names the place; if there is any, and
// `recover_to` is given, the rows after that one are given up instead.
Result<Recovered> Recover(const StateFolder& folder, std::optional<uint64_t> recover_to);

}  // namespace berth
