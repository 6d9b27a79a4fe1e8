#include "model/jobs/footprint.h"

#include <algorithm>

namespace berth {

bool JobFootprint::OfOwner::CountUse(const void* part, int64_t sign) {
  const auto [entry, is_new] = uses.try_emplace(part);
  entry->second += sign;
  if (entry->second > 0) return is_new;
  uses.erase(entry);
  return true;
}

void JobFootprint::Count(const Job& job, int64_t sign) {
  const Submission& submission = *job.submission;
  const Template& shared = job.shared();
  const auto entry = owners_.try_emplace(shared.owner).first;
  OfOwner& owner = entry->second;
  size_t bytes = 0;
  if (!submission.is_array() || owner.CountUse(&submission, sign)) {
    bytes += submission.name.size() + submission.command.size();
    if (submission.extras != nullptr) bytes += submission.extras->key.size();
    if (const MemberRows* rows = submission.rows(); rows != nullptr && owner.CountUse(rows, sign))
      bytes += rows->bytes();
  }
  if (owner.CountUse(&shared, sign)) {
    bytes += kTemplateOverhead + shared.content.size();
    if (owner.CountUse(shared.environment.get(), sign)) bytes += shared.environment->size();
  }
  owner.amount.bytes += sign * static_cast<int64_t>(bytes);
  owner.amount.jobs += sign;
  if (owner.amount.jobs == 0) owners_.erase(entry);

  jobs_ += sign;
  name_bytes_ += sign * (std::ssize(submission.name) + std::ssize(shared.queue) +
                         std::ssize(shared.job_set) + std::ssize(shared.owner));
}

JobFootprint::Amount JobFootprint::Of(const std::string& owner) const {
  const auto found = owners_.find(owner);
  return found == owners_.end() ? Amount() : found->second.amount;
}

int64_t JobFootprint::JobsBeyond(int64_t each) const {
  int64_t beyond = 0;
  for (const auto& [name, owner] : owners_)
    beyond += std::max<int64_t>(owner.amount.jobs - each, 0);
  return beyond;
}

}  // namespace berth
