#include "server/engine/engine.h"

#include <future>

#include "base/logging.h"
#include "base/os/system.h"

namespace berth {
namespace {

// Once a row is this large, further commands wait for the next one.
constexpr size_t kMaxRowBytes = 1 * kMiB;
// The core's thread may write a row of up to this size itself.
constexpr size_t kSmallRowBytes = 4 * kKiB;
constexpr size_t kMaxInboxBytes = 512 * kMiB;
// Commands up to this size are accepted even when the inbox is full, so that one user's large
// submissions cannot shut out everyone else.
constexpr size_t kSmallCommandBytes = 64 * kKiB;
constexpr int kPlacementsPerSlice = 512;
constexpr Duration kSpaceCheckInterval = std::chrono::milliseconds(250);

Now ReadClocks() { return {WallNow(), SteadyNow()}; }

bool ChangesIdentities(const stored::Event& event) {
  if (!event.has_control()) return false;
  const stored::ControlEvent& control = event.control();
  return control.has_token_set() || control.has_token_deleted() || control.has_user_set() ||
         control.has_user_deleted();
}

}  // namespace

Engine::Engine(Parts parts, Model model) : parts_(std::move(parts)) {
  reserve_ = DiskReserve::For(model);
  parts_.log.SetReserve(reserve_.whole());
  MakeCore(std::move(model), Presence());
  core_thread_ = std::thread([this] { CoreLoop(); });
  writer_thread_ = std::thread([this] { WriterLoop(); });
}

void Engine::MakeCore(Model model, Presence presence) {
  const Now now = ReadClocks();
  core_made_at_ = now.steady;
  core_.emplace(std::move(model), std::move(presence), parts_.policy, now);
  for (const CorePlugin::Maker& make : parts_.plugins) core_->front_ends().AddPlugin(make(*core_));
}

void Engine::Stop() {
  std::unique_lock lock(mutex_);
  stopping_ = true;
  refusal_ = Error(Code::kUnavailable, "the server is stopping");
  lock.unlock();
  core_wanted_.notify_one();
  writer_wanted_.notify_one();
  if (core_thread_.joinable()) core_thread_.join();
  if (writer_thread_.joinable()) writer_thread_.join();
  lock.lock();
  RefuseWaiting(lock);
}

void Engine::Post(Input input) {
  std::unique_lock lock(mutex_);
  Status refusal = refusal_;
  if (refusal.ok() && input.bytes > kSmallCommandBytes &&
      inbox_bytes_ + input.bytes > kMaxInboxBytes) {
    refusal =
        Error(Code::kResourceExhausted, "the server has too many requests waiting; try again");
  }
  if (input.reply != nullptr && !refusal.ok() && (!input.may_use_reserve || stopping_)) {
    lock.unlock();
    return input.reply(refusal);
  }
  inbox_bytes_ += input.bytes;
  inbox_.push_back(std::move(input));
  lock.unlock();
  core_wanted_.notify_one();
}

Status Engine::Sync() {
  const auto done = std::make_shared<std::promise<Status>>();
  Post({.run = [](Core& /*core*/) {},
        .reply = [done](const Status& status) { done->set_value(status); }});
  return done->get_future().get();
}

Status Engine::SetPolicy(Policy policy) {
  {
    const std::lock_guard lock(mutex_);
    RETURN_IF_ERROR(refusal_);
    next_policy_ = std::move(policy);
  }
  const Status synced = Sync();
  const std::lock_guard lock(mutex_);
  // If the core has taken the policy, it is in force even though the commit may have failed.
  return std::exchange(next_policy_, std::nullopt) ? synced : Ok();
}

Status Engine::refusal() const {
  const std::lock_guard lock(mutex_);
  return refusal_;
}

bool Engine::HasWork() const {
  if (core_->OutputBytes() >= kMaxRowBytes) return false;
  return !inbox_.empty() || can_advance_ ||
         core_->NextDeadline().value_or(SteadyTime::max()) <= SteadyNow();
}

bool Engine::HasCommands() const {
  return std::ranges::any_of(inbox_, [](const Input& input) { return input.reply != nullptr; });
}

void Engine::CoreLoop() {
  NameThisThread("berth-core");
  RequestShortTimeSlice();
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    if (!refusal_.ok()) {
      RunOnFullDisk(lock);
      continue;
    }
    if (next_policy_ && !writing_ && !unsealed_) RebuildCore(lock);
    const bool worked = !next_policy_ && HasWork();
    if (worked) Work(lock);
    unsealed_ = unsealed_ || worked;
    if (refusal_.ok() && !writing_ && std::exchange(unsealed_, false)) {
      const bool is_small = core_->OutputBytes() <= kSmallRowBytes;
      const DiskReserve reserve = DiskReserve::For(core_->model());
      // The row need not leave space for the reports of the runs that it starts. If it were refused
      // for that, the scheduler would make the same row again each time a little space appeared.
      const int64_t must_leave =
          reserve.for_administrator + std::min(reserve.for_agents, reserve_.for_agents);
      sealed_ = {core_->TakeBatch(), std::exchange(batch_inputs_, {}), reserve, must_leave};
      writing_ = true;
      // The core has nothing else to do, so handing the row to the writer would only add latency.
      if (is_small && !HasWork()) {
        WriteSealed(lock);
        continue;
      }
      lock.unlock();
      writer_wanted_.notify_one();
      lock.lock();
    } else if (!worked) {
      core_awaits_writer_ = unsealed_ || next_policy_;
      const auto deadline = next_policy_ ? std::nullopt : core_->NextDeadline();
      if (deadline && core_->OutputBytes() < kMaxRowBytes) {
        core_wanted_.wait_until(lock, *deadline);
      } else {
        core_wanted_.wait(lock);
      }
    }
  }
  // Refuse the waiting commands here, and not only in Stop: after a fatal error, the thread that
  // would call Stop may itself be waiting for a reply.
  core_wanted_.wait(lock, [&] { return !writing_; });
  RefuseWaiting(lock);
}

void Engine::Work(std::unique_lock<std::mutex>& lock) {
  core_->SetTime(ReadClocks());
  // Run only the inputs that are waiting now, so that a steady stream of them cannot starve
  // scheduling.
  for (size_t left = inbox_.size(); left > 0 && core_->OutputBytes() < kMaxRowBytes; --left) {
    Input& input = batch_inputs_.emplace_back(std::move(inbox_.front()));
    inbox_.pop_front();
    inbox_bytes_ -= std::exchange(input.bytes, 0);
    lock.unlock();
    input.run(*core_);
    lock.lock();
  }
  lock.unlock();
  // Set the time before and after Advance, because the scheduler measures its rounds that way.
  core_->SetTime(ReadClocks());
  can_advance_ = core_->Advance(kPlacementsPerSlice);
  core_->SetTime(ReadClocks());
  lock.lock();
}

void Engine::WriterLoop() {
  NameThisThread("berth-writer");
  std::unique_lock lock(mutex_);
  while (true) {
    writer_wanted_.wait(lock, [&] { return sealed_ || stopping_; });
    if (!sealed_) return;
    WriteSealed(lock);
  }
}

bool Engine::WriteSealed(std::unique_lock<std::mutex>& lock) {
  Commit commit = *std::exchange(sealed_, std::nullopt);
  lock.unlock();
  const Status status = Write(commit);
  // A full disk is the only failure after which it is certain that nothing was stored.
  const bool disk_full = status.code() == Code::kResourceExhausted;
  if (status.ok()) commit = {};
  if (!status.ok() && !disk_full) parts_.on_fatal(Within("cannot write the log", status));
  lock.lock();

  writing_ = false;
  if (!status.ok()) {
    failed_ = std::move(commit.inputs);
    stopping_ = stopping_ || !disk_full;
    refusal_ = Error(
        disk_full ? Code::kResourceExhausted : Code::kUnavailable, "{}; {}", MessageOf(status),
        disk_full ? "changes are refused until there is room, and running jobs go on; an "
                    "administrator can still cancel, cordon and stop"
                  : "the server is stopping");
  }
  if (std::exchange(core_awaits_writer_, false) || !status.ok() || stopping_)
    core_wanted_.notify_one();
  return status.ok();
}

Status Engine::Write(Commit& commit) {
  CommitBatch& batch = commit.batch;
  std::shared_ptr<const Row> row;
  // The store's epoch check stops a deposed leader only when it writes a row. A batch without
  // events could still send orders, so check the lease here.
  if (!parts_.log.location().IsWanted()) return Error(Code::kUnavailable, "the lease has lapsed");
  if (!batch.row.events().empty()) {
    const State& state = batch.view->state;
    const std::string bytes = batch.row.SerializeAsString();
    RETURN_IF_ERROR(parts_.log.Append(state.sequence, state.time, bytes, commit.must_leave));
    reserve_ = commit.reserve;
    parts_.log.SetReserve(reserve_.whole());
    if (std::ranges::any_of(batch.row.events(), ChangesIdentities)) parts_.on_identities(state);
    row = std::make_shared<const Row>(Row{state.sequence, bytes.size(), std::move(batch.row)});
  }
  parts_.dispatch(std::move(batch.effects), batch.view->state);
  parts_.feed.Publish(std::move(row), std::move(batch.view));
  for (const auto& output : batch.outputs) output();
  for (const Input& input : commit.inputs) {
    if (input.reply != nullptr) input.reply(Ok());
  }
  return Ok();
}

void Engine::RefuseWaiting(std::unique_lock<std::mutex>& lock) {
  std::vector<Input> all = std::exchange(failed_, {});
  std::ranges::move(std::exchange(batch_inputs_, {}), std::back_inserter(all));
  std::ranges::move(std::exchange(inbox_, {}), std::back_inserter(all));
  inbox_bytes_ = 0;
  std::vector<Input> refused;
  for (Input& input : all) {
    if (input.reply == nullptr || (input.may_use_reserve && !stopping_)) {
      input.bytes = 0;
      inbox_.push_back(std::move(input));
    } else {
      refused.push_back(std::move(input));
    }
  }
  const Status refusal = refusal_;
  lock.unlock();
  for (const Input& input : refused) input.reply(refusal);
  lock.lock();
}

void Engine::RunOnFullDisk(std::unique_lock<std::mutex>& lock) {
  LogWarning("{}", MessageOf(refusal_));
  RefuseWaiting(lock);
  bool core_is_ahead = true;  // The core holds changes that were not committed.
  bool agents_have_room = true;
  const auto commit = [&](bool commands) {
    if (core_is_ahead) RebuildCore(lock);
    core_is_ahead = !CommitInReserve(lock, commands);
    return !core_is_ahead;
  };
  while (true) {
    core_wanted_.wait_for(lock, kSpaceCheckInterval, [&] { return stopping_ || HasCommands(); });
    if (stopping_) return;
    // Commit waiting commands before checking for space: the check could pass while their row still
    // does not fit.
    if (!HasCommands()) {
      lock.unlock();
      const bool room = parts_.log.CheckSpace().ok();
      lock.lock();
      if (room) break;
    }
    // Store agents' reports first, so that a job which has already ended is not cancelled.
    if (agents_have_room) agents_have_room = commit(/*commands=*/false);
    if (stopping_ || !HasCommands()) continue;
    const uint64_t before = parts_.log.extent().last;
    commit(/*commands=*/true);
    // Cancelling jobs shrinks the administrator's part of the reserve, which may leave space for
    // agents.
    agents_have_room = agents_have_room || parts_.log.extent().last > before;
  }
  RebuildCore(lock);
  LogInfo("there is room on the disk again");
  if (!stopping_) refusal_ = Ok();
}

bool Engine::CommitInReserve(std::unique_lock<std::mutex>& lock, bool commands) {
  std::vector<Input> inputs;
  for (Input& input : std::exchange(inbox_, {})) {
    input.bytes = 0;
    // A command gets one try in the reserve. If that fails too, the command is refused.
    if (commands) input.may_use_reserve = false;
    if ((input.reply != nullptr) == commands) {
      inputs.push_back(std::move(input));
    } else {
      inbox_.push_back(std::move(input));
    }
  }
  inbox_bytes_ = 0;
  lock.unlock();
  // Front ends' heartbeats are refused now, so freeze the steady clock that would time out their
  // clients and nodes. The wall clock goes on, because drains have deadlines in it.
  core_->SetTime({WallNow(), core_made_at_});
  for (const Input& input : inputs) input.run(*core_);
  core_->Advance(/*budget=*/0);
  const DiskReserve reserve = DiskReserve::For(core_->model());
  CommitBatch batch = core_->TakeBatch();
  lock.lock();

  sealed_ = {std::move(batch), std::move(inputs), reserve,
             commands ? 0 : reserve.for_administrator};
  writing_ = true;
  if (WriteSealed(lock)) return true;
  RefuseWaiting(lock);
  return false;
}

void Engine::RebuildCore(std::unique_lock<std::mutex>& lock) {
  if (next_policy_) parts_.policy = *std::exchange(next_policy_, std::nullopt);
  lock.unlock();
  const auto view = parts_.feed.view();
  MakeCore(Model(view->state), view->presence);
  can_advance_ = true;
  lock.lock();
}

}  // namespace berth
