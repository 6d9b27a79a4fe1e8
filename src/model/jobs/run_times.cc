#include "model/jobs/run_times.h"

#include <zlib.h>

#include <algorithm>
#include <array>

#include "model/jobs/faults.h"

namespace berth {
namespace {

constexpr size_t kMaxPredictedUsers = 10'000;
// A sweep of many commands must not push out the names, so each level has a limit of its own.
constexpr int kKindsPerLevel = 32;

// A key is a checksum, with the level of its kind in the lowest bits. Keys are stored, so a change
// to how they are made costs the predictions that users have earned.
enum KindLevel : uint8_t { kOfArray, kOfShape, kOfCommand, kOfName, kOfUser, kKindLevels };
constexpr uint32_t kKindLevelBits = 7;

uint32_t Mixed(uint32_t checksum, std::string_view bytes) {
  return crc32_z(checksum, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

uint32_t Mixed(uint32_t checksum, uint64_t number) {
  constexpr uint64_t kOddMultiplier = 0x9e3779b97f4a7c15;
  return ((number + (uint64_t{checksum} << 32)) * kOddMultiplier + checksum) >> 32;
}

// By level. A single job has the key 0 in place of an array's.
std::array<uint32_t, kKindLevels> KindsOf(const Submission& submission) {
  const Requirements& needs = *submission.shared->needs;
  const v1::Gang* gang = submission.shared->gang.get();
  const uint64_t limit = needs.time_limit.count();
  const uint32_t command = Mixed(0, submission.command);
  std::string stem = submission.name;
  std::erase_if(stem, [](char letter) { return letter >= '0' && letter <= '9'; });
  // A job that names only an image has no command, and is told apart by its name.
  const uint32_t program = submission.command.empty() ? Mixed(0, stem) : command;

  std::array<uint32_t, kKindLevels> keys = {
      submission.is_array() && gang == nullptr ? Mixed(0, submission.number) : 0,
      Mixed(Mixed(program, needs.key), gang != nullptr ? gang->size() : 1), Mixed(program, limit),
      Mixed(Mixed(0, stem), limit), 0};
  for (uint32_t level = 0; level < kKindLevels; ++level)
    keys.at(level) = (keys.at(level) & ~kKindLevelBits) | level;
  return keys;
}

}  // namespace

void RunTimes::Kind::Add(uint32_t seconds) {
  before = latest > 0 ? latest : seconds;
  latest = seconds;
}

Duration RunTimes::Kind::Mean() const {
  return std::chrono::seconds((uint64_t{latest} + before + 1) / 2);
}

Prediction RunTimes::Predict(const Submission& submission) const {
  using Source = Prediction::Source;
  const auto* user = users_.Find(submission.shared->user());
  if (user == nullptr) {
    const bool has_limit = submission.shared->needs->time_limit > Duration();
    return has_limit || anyone_.latest == 0 ? Prediction()
                                            : Prediction{anyone_.Mean(), Source::kOtherUsers};
  }
  const auto keys = KindsOf(submission);
  Prediction prediction;
  uint32_t closest = kKindLevels;
  for (const Kind& kind : (*user)->kinds) {
    const uint32_t level = kind.key & kKindLevelBits;
    if (level >= closest || kind.key != keys.at(level)) continue;
    prediction = {kind.Mean(), level <= kOfShape ? Source::kSameJob : Source::kSameUser};
    closest = level;
  }
  return prediction;
}

void RunTimes::Learn(const Job& job, Time now) {
  const v1::Run& run = *job.LastRun();
  // A gang counts once, or its members would be both of the last two.
  if (run.end().loss() != v1::LOSS_UNSPECIFIED || run.end().cause() == v1::CAUSE_PREEMPTED ||
      NeverStarted(run) || run.rendezvous().rank() != 0)
    return;
  // An agent's report can come late, so its own two times are preferred.
  const Duration length = run.start_time_us() != 0
                              ? Duration(run.end().end_time_us() - run.start_time_us())
                              : now - FromMicros(run.lease_time_us());
  const auto seconds = static_cast<uint32_t>(
      std::clamp<int64_t>(std::chrono::ceil<std::chrono::seconds>(length).count(), 1, UINT32_MAX));
  anyone_.Add(seconds);

  const std::string& name = job.shared().user();
  if (name.empty()) return;
  const auto* known = users_.Find(name);
  const std::span<const Kind> older = known != nullptr ? (*known)->kinds : std::span<const Kind>();
  User user{name, now};
  user.kinds.reserve(older.size() + kKindLevels);
  const auto keys = KindsOf(*job.submission);
  for (const uint32_t key : keys) {
    if (key == 0) continue;
    const auto found = std::ranges::find(older, key, &Kind::key);
    user.kinds.emplace_back(found != older.end() ? *found : Kind{key}).Add(seconds);
  }
  std::array<int, kKindLevels> others{};
  for (const Kind& kind : older) {
    const uint32_t level = kind.key & kKindLevelBits;
    if (kind.key != keys.at(level) && ++others.at(level) < kKindsPerLevel)
      user.kinds.push_back(kind);
  }
  users_.Set(name, std::make_shared<const User>(std::move(user)));
  if (users_.size() > kMaxPredictedUsers) ForgetStalestUser();
}

void RunTimes::ForgetStalestUser() {
  const User* stalest = nullptr;
  users_.ForEach([&](const auto& user) {
    if (stalest == nullptr || user->updated < stalest->updated) stalest = user.get();
  });
  users_.Erase(std::string(stalest->name));
}

stored::UserRunTimes RunTimes::RecordOf(const User& user) {
  stored::UserRunTimes record;
  record.set_user(user.name);
  record.set_updated_time_us(Micros(user.updated));
  for (const Kind& kind : user.kinds) {
    for (const uint32_t number : {kind.key, kind.latest, kind.before}) record.add_kinds(number);
  }
  return record;
}

void RunTimes::Restore(const stored::UserRunTimes& record) {
  User user{record.user(), FromMicros(record.updated_time_us())};
  for (int at = 2; at < record.kinds_size(); at += 3)
    user.kinds.push_back({record.kinds(at - 2), record.kinds(at - 1), record.kinds(at)});
  if (user.name.empty()) {
    anyone_ = user.kinds.at(0);
  } else {
    users_.Set(record.user(), std::make_shared<const User>(std::move(user)));
  }
}

}  // namespace berth
