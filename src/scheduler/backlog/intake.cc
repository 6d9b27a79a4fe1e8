#include "scheduler/backlog/intake.h"

#include <algorithm>

#include "scheduler/feasibility/layout.h"

namespace berth::scheduler {

Lane* JobIntake::HintFor(const Job& job) const {
  return job.submission->number == lane_hint_.first ? lane_hint_.second : nullptr;
}

void JobIntake::Add(const Job& job) {
  if (job.shared().gang != nullptr) return TouchGang(job.GangKey());
  Lane* hint = HintFor(job);
  backlog_.Add(hint != nullptr ? *hint : backlog_.LaneFor(*job.submission), LaneKey::Of(job),
               job.count);
}

void JobIntake::Remove(const Job& job) {
  if (job.shared().gang != nullptr) return TouchGang(job.GangKey());
  claims_.Drop(job.id());
  Lane* hint = HintFor(job);
  backlog_.Remove(hint != nullptr ? *hint : backlog_.LaneWith(job), LaneKey::Of(job), job.count);
}

void JobIntake::TouchGang(const std::string& key) {
  if (!touched_gangs_.insert(key).second) return;
  if (const auto listed = listed_gangs_.extract(key)) {
    const auto [lane, lane_key] = listed.mapped();
    insisting_.erase({lane_key.insists_until, key});
    claims_.Drop(lane_key.id());
    backlog_.Remove(*lane, lane_key, 1);
  }
}

void JobIntake::AddReadyGangs(Time now) {
  while (!insisting_.empty() && insisting_.begin()->first <= now) {
    const std::string key = insisting_.begin()->second;
    TouchGang(key);
  }
  for (const std::string& key : touched_gangs_) {
    const Gang* gang = state_.gangs.Find(key);
    if (gang == nullptr || !gang->IsReady()) continue;
    std::optional<LaneKey> lane_key;
    state_.ForEachMember(*gang, [&](const Job& job) {
      if (!lane_key) lane_key = LaneKey::Of(job);
      lane_key->priority = std::max(lane_key->priority, job.priority());
    });
    Shape shape = Shape::Of(state_, *gang);
    if (const Time until = PreferenceDeadline(state_, *gang); until > now) {
      shape.topology.insists = true;
      lane_key->insists_until = until;
      insisting_.emplace(until, key);
    }
    Lane& lane = backlog_.LaneFor(*lane_key->submission, shape);
    backlog_.Add(lane, *lane_key, 1);
    listed_gangs_[key] = {&lane, *lane_key};
  }
  touched_gangs_.clear();
}

}  // namespace berth::scheduler
