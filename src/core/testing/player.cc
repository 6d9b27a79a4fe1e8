#include "core/testing/player.h"

namespace berth {

Player::Player(TestCluster& cluster) : cluster_(cluster) {
  cluster.checks_invariants = false;
  cluster.slice = 10'000;
  cluster.on_batch = [this](const View& /*before*/, const CommitBatch& batch) {
    for (const auto& [connection, dispatch] : batch.effects) {
      for (const Job& job : dispatch.launches) NoteLaunch(job);
    }
  };
}

void Player::NoteLaunch(const Job& job) {
  const auto run_time = run_times_.find(job.id().number);
  if (run_time != run_times_.end())
    ends_.emplace(cluster_.now() + run_time->second(), RunId{job.id(), job.LiveRun()->number()});
}

JobId Player::Submit(const TestCluster::Work& work, RunTime run_time) {
  if (!work.gang.empty()) run_time = [drawn = run_time()] { return drawn; };
  run_times_[cluster_.view().state.next_number] = std::move(run_time);
  return cluster_.Submit(work);
}

void Player::AddStream(const TestCluster::Work& work, const RunTime& run_time) {
  streams_.push_back({work, run_time, Member(Submit(work, run_time), work.count - 1)});
  FeedStreams();
}

void Player::FeedStreams() {
  for (auto& [work, run_time, last] : streams_) {
    while (!cluster_.job(last).runs().empty())
      last = Member(Submit(work, run_time), work.count - 1);
  }
}

std::optional<Duration> Player::PlayUntil(Duration most, const std::function<bool()>& done) {
  const Time begin = cluster_.now();
  while (!done()) {
    if (cluster_.now() >= begin + most || testing::Test::HasFailure()) return std::nullopt;
    Time next = std::min(begin + most, cluster_.now() + cluster_.UntilDeadline().value_or(most));
    if (!ends_.empty()) next = std::min(next, ends_.begin()->first);
    // The core sees the time first, as it does when a report is a little late.
    cluster_.Pass(std::max(next - cluster_.now(), Duration(1)));

    std::vector<JobId> ended;
    for (; !ends_.empty() && ends_.begin()->first <= cluster_.now(); ends_.erase(ends_.begin())) {
      const auto [id, number] = ends_.begin()->second;
      const v1::Run* run = cluster_.job(id).LiveRun();
      if (run != nullptr && run->number() == number) ended.push_back(id);
    }
    cluster_.FinishAll(ended);
    cluster_.core().Retire(cluster_.view().state.sequence);
    cluster_.StopTerminating();
    FeedStreams();
  }
  return cluster_.now() - begin;
}

}  // namespace berth
