#include "server/recovery.h"

#include "base/logging.h"
#include "base/system.h"
#include "model/snapshot.h"

namespace berth {
namespace {

// Nobody knows how many numbers the lost rows used, and none may be used again.
constexpr uint64_t kNumbersSkipped = 1'000'000;

Result<Recovered> OpenStores(const StateFolder& folder) {
  Recovered stores;
  ASSIGN_OR_RETURN(stores.log, Log::Open(folder.log()));
  auto views = Views::Open(folder.views());
  if (views.status().code() == Code::kDataLoss) {
    return Error(Code::kFailedPrecondition,
                 "{}; move it away, and history is rebuilt from what the log still has",
                 MessageOf(views.status()));
  }
  ASSIGN_OR_RETURN(stores.views, std::move(views));
  return stores;
}

// The snapshot is only a short cut while the log is whole.
Result<Model> ReadSnapshot(const Log& log, Views& views) {
  const Log::Extent extent = log.extent();
  const uint64_t sequence = extent.snapshot.sequence;
  if (sequence == 0 || (extent.cut == 0 && views.cursor() < sequence)) return Model();
  if (views.cursor() < sequence) {
    LogWarning(
        "history is missing the jobs that ended up to row {} of the log, and the keys that were "
        "used up to row {}",
        sequence, extent.cut);
    views.SkipTo(extent.cut);
  }
  SnapshotReader reader;
  const Status status = log.ReadSnapshot([&](std::string_view part) { return reader.Read(part); });
  if (status.ok()) return std::move(reader).Finish(sequence);
  if (extent.cut > 0) return Error(status.code(), "{}; restore a backup", MessageOf(status));
  LogWarning("{}; reading the whole log instead", MessageOf(status));
  return Model();
}

// Jobs that settled in rows up to `in_history` leave memory as it goes.
Status Replay(Recovered& stores, uint64_t in_history) {
  ASSIGN_OR_RETURN(stores.model, ReadSnapshot(*stores.log, *stores.views));
  Model& model = stores.model;
  stored::LogRow row;
  bool decoded = true;
  RETURN_IF_ERROR(stores.log->Read(model.state().sequence, stores.log->extent().last,
                                   [&](uint64_t sequence, std::string_view bytes) {
                                     decoded = row.ParseFromArray(bytes.data(),
                                                                  static_cast<int>(bytes.size()));
                                     if (!decoded) return false;
                                     for (const stored::Event& event : row.events())
                                       model.Apply(event);
                                     model.EndRow();
                                     if (sequence <= in_history)
                                       model.Retire(sequence, Time::max());
                                     stores.replayed_bytes += bytes.size();
                                     return true;
                                   }));
  if (decoded) return Ok();
  return Error(Code::kDataLoss, "row {} of the log cannot be decoded", model.state().sequence + 1);
}

Result<Recovered> RecoverWhole(const StateFolder& folder) {
  ASSIGN_OR_RETURN(Recovered stores, OpenStores(folder));
  const uint64_t last = stores.log->extent().last;
  const uint64_t seen =
      std::max(stores.views->history_cursor(), stores.views->watch_index_cursor());
  RETURN_IF_ERROR(Replay(stores, stores.views->history_cursor()));
  // SQLite drops the damaged end of its journal without a word.
  if (seen > last) {
    return Error(Code::kDataLoss,
                 "{} is damaged: it ends at row {}, but history has seen row {}. Restore a backup, "
                 "or go on without the lost rows with 'berth serve --recover-to {}'",
                 folder.log().string(), last, seen, last);
  }
  return stores;
}

Result<Recovered> RecoverPart(const StateFolder& folder, uint64_t sequence) {
  const Path set_aside = folder.path() / fmt::format("log.damaged-{}.db", Micros(WallNow()));
  RETURN_IF_ERROR(Log::Salvage(folder.log(), sequence, set_aside));
  LogWarning("gave up the rows after {}; the damaged log is kept as {}", sequence,
             set_aside.string());
  ASSIGN_OR_RETURN(Recovered stores, OpenStores(folder));
  RETURN_IF_ERROR(Replay(stores, stores.views->history_cursor()));
  const State& state = stores.model.state();
  ASSIGN_OR_RETURN(const uint64_t last_number, stores.views->LastNumber());
  RETURN_IF_ERROR(stores.views->ForgetAfter(state.sequence, state.next_number));

  stored::LogRow row;
  stored::ControlEvent& skip = *row.add_events()->mutable_control();
  skip.set_time_us(Micros(std::max(state.time, WallNow())));
  skip.set_next_number(std::max(state.next_number, last_number) + kNumbersSkipped);
  RETURN_IF_ERROR(
      stores.log->Append(state.sequence + 1, FromMicros(skip.time_us()), row.SerializeAsString()));
  stores.model.Apply(row.events(0));
  stores.model.EndRow();
  return stores;
}

}  // namespace

Result<Recovered> Recover(const StateFolder& folder, std::optional<uint64_t> recover_to) {
  Result<Recovered> whole = RecoverWhole(folder);
  if (recover_to && whole.status().code() == Code::kDataLoss)
    return RecoverPart(folder, *recover_to);
  if (recover_to && whole.ok()) LogWarning("the log is not damaged, so --recover-to does nothing");
  return whole;
}

}  // namespace berth
