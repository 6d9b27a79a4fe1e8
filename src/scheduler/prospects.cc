#include "scheduler/prospects.h"

#include <algorithm>

namespace berth::scheduler {

bool Prospects::Summary::MayFit(const Site& site) const {
  const Resources& free = site.Free().amounts;
  return cpu_millis <= free.cpu_millis && memory_bytes <= free.memory_bytes &&
         gpu_millis <= free.gpu_millis && (filter == nullptr || filter->Has(site.id()));
}

void Prospects::Add(Prospect& prospect) {
  Summary summary{.urgency = prospect.shape->lead().urgency,
                  .filter = prospect.parts.size() == 1 ? prospect.parts.front().filter : nullptr,
                  .is_gang = prospect.shape->members > 1};
  for (const Prospect::Part& part : prospect.parts) {
    summary.cpu_millis = std::min(summary.cpu_millis, part.needs->resources.cpu_millis);
    summary.memory_bytes = std::min(summary.memory_bytes, part.least_memory);
    summary.gpu_millis = std::min<int64_t>(summary.gpu_millis, part.needs->resources.gpu_millis);
  }
  // An offer can also be of reserved room, or take over another.
  if (prospect.shape->takes_offers) {
    summary.cpu_millis = summary.memory_bytes = 0;
    of_offers_.push_back(&prospect);
  }
  prospect.slot = all_.size();
  all_.push_back(&prospect);
  summaries_.push_back(summary);
  Open(prospect.slot, std::nullopt);
}

void Prospects::Remove(Prospect& prospect) {
  Close(prospect);
  if (prospect.shape->takes_offers) std::erase(of_offers_, &prospect);
  Swap(prospect.slot, all_.size() - 1);
  all_.pop_back();
  summaries_.pop_back();
}

void Prospects::Close(Prospect& prospect) {
  if (prospect.open) Close(prospect.slot);
}

void Prospects::Open(size_t slot, std::optional<uint64_t> closed_until) {
  all_[slot]->open = true;
  all_[slot]->closed_until = summaries_[slot].closed_until = closed_until;
  open_urgencies_.Add(summaries_[slot].urgency, 1);
  Swap(slot, open_count_++);
}

void Prospects::Close(size_t slot) {
  all_[slot]->open = false;
  open_urgencies_.Add(summaries_[slot].urgency, -1);
  Swap(slot, --open_count_);
}

void Prospects::Swap(size_t one, size_t other) {
  std::swap(summaries_[one], summaries_[other]);
  std::swap(all_[one], all_[other]);
  all_[one]->slot = one;
  all_[other]->slot = other;
}

bool Prospects::Reopen(std::optional<std::span<Site* const>> grown, uint64_t growths) {
  const size_t before = open_count_;
  while (!grown && open_count_ < all_.size()) Open(open_count_, growths);
  for (const Site* site : grown.value_or(std::span<Site* const>())) {
    for (size_t at = open_count_; at < all_.size() && site->IsUsable(); ++at) {
      if (summaries_[at].MayFit(*site)) Open(at, growths);
    }
  }
  return open_count_ > before;
}

void Prospects::ReopenOffers() {
  for (Prospect* prospect : of_offers_) {
    Close(*prospect);
    Open(prospect->slot, std::nullopt);
  }
}

void Prospects::CloseUnfit(const FreeRoom& room) {
  for (size_t at = open_count_; at-- > 0;) {
    const Summary& summary = summaries_[at];
    const auto may_fit = [&](const Site* site) { return summary.MayFit(*site); };
    const auto grown = summary.is_gang ? std::nullopt : room.GrownSince(summary.closed_until);
    if (grown && std::ranges::none_of(*grown, may_fit)) Close(at);
  }
}

}  // namespace berth::scheduler
