#include "scheduler/backlog/intake.h"

#include <algorithm>

namespace berth::scheduler {

Lane& JobIntake::LaneOf(const Job& job) {
  return job.submission->number == expected_.first ? *expected_.second
                                                   : backlog_.LaneFor(job.shared());
}

void JobIntake::Add(const Job& job) {
  if (job.shared().gang != nullptr) return TouchGang(job.GangKey());
  backlog_.Add(LaneOf(job), Rank::Of(job), job.count);
}

void JobIntake::Remove(const Job& job) {
  if (job.shared().gang != nullptr) return TouchGang(job.GangKey());
  claims_.Drop(job.id());
  backlog_.Remove(LaneOf(job), Rank::Of(job), job.count);
}

void JobIntake::TouchGang(const std::string& key) {
  if (!touched_gangs_.insert(key).second) return;
  if (const auto listed = listed_gangs_.extract(key)) {
    const auto [lane, rank] = listed.mapped();
    claims_.Drop(rank.id());
    backlog_.Remove(*lane, rank, 1);
  }
}

void JobIntake::SettleGangs() {
  for (const std::string& key : touched_gangs_) {
    const Gang* gang = state_.gangs.Find(key);
    if (gang == nullptr || !gang->IsReady()) continue;
    std::optional<Rank> rank;
    const Template* first = nullptr;
    state_.ForEachMember(*gang, [&](const Job& job) {
      if (!rank) {
        rank = Rank::Of(job);
        first = &job.shared();
      }
      rank->priority = std::max(rank->priority, job.priority());
    });
    const Shape shape = Shape::Of(state_, *gang);
    Lane& lane = backlog_.LaneFor(*first, shape, shape.Key());
    backlog_.Add(lane, *rank, 1);
    listed_gangs_[key] = {&lane, *rank};
  }
  touched_gangs_.clear();
}

}  // namespace berth::scheduler
