#include "views/ingest/feed.h"

namespace berth {
namespace {

// The size of the in-memory tail, and of the result of one Read. Both count serialized bytes.
constexpr size_t kTailBytes = 2 * kMiB;
constexpr size_t kReadBytes = 1 * kMiB;

template <class Index, class Key>
void Unsubscribe(Index& index, const Key& key, Feed::Subscription* subscription) {
  const auto entry = index.find(key);
  if (entry == index.end()) return;
  entry->second.erase(subscription);
  if (entry->second.empty()) index.erase(entry);
}

Result<std::shared_ptr<const Row>> DecodeRow(uint64_t sequence, std::string_view bytes) {
  auto row = std::make_shared<Row>(Row{sequence, bytes.size()});
  if (row->content.ParseFromArray(bytes.data(), static_cast<int>(bytes.size()))) return row;
  return Error(Code::kDataLoss, "row {} of the log cannot be decoded", sequence);
}

}  // namespace

Feed::Subscription::Subscription(Feed& feed, Topic topic, std::function<void()> wake)
    : feed_(feed), topic_(std::move(topic)), wake_(std::move(wake)) {
  const std::lock_guard lock(feed_.mutex_);
  if (!topic_.numbers.empty()) {
    for (const uint64_t number : topic_.numbers) feed_.by_number_[number].insert(this);
  } else if (!topic_.job_set.empty()) {
    feed_.by_job_set_[topic_.job_set].insert(this);
  } else {
    feed_.to_everything_.insert(this);
  }
}

Feed::Subscription::~Subscription() {
  const std::lock_guard lock(feed_.mutex_);
  for (const uint64_t number : topic_.numbers) Unsubscribe(feed_.by_number_, number, this);
  Unsubscribe(feed_.by_job_set_, topic_.job_set, this);
  feed_.to_everything_.erase(this);
}

Feed::Subscription::Notification Feed::Subscription::Take() {
  const std::lock_guard lock(feed_.mutex_);
  return {std::exchange(first_, std::nullopt), feed_.view_->state.sequence};
}

void Feed::Subscription::MarkPending(uint64_t sequence) {
  if (first_) return;
  first_ = sequence;
  wake_();
}

void Feed::Publish(std::shared_ptr<const Row> row, std::shared_ptr<const View> view) {
  // Declared before the lock, so that old rows, like the old view, are freed outside it.
  Rows dropped;
  const std::lock_guard lock(mutex_);
  view_.swap(view);
  if (row == nullptr) return;
  Notify(*row);
  published_bytes_ += row->bytes;
  tail_bytes_ += row->bytes;
  tail_.push_back(std::move(row));
  for (; tail_bytes_ > kTailBytes; tail_.pop_front()) {
    tail_bytes_ -= tail_.front()->bytes;
    dropped.push_back(std::move(tail_.front()));
  }
}

void Feed::Notify(const Row& row) {
  const auto note = [&](const auto& index, const auto& key) {
    const auto entry = index.find(key);
    if (entry == index.end()) return;
    for (Subscription* subscription : entry->second) subscription->MarkPending(row.sequence);
  };
  for (Subscription* subscription : to_everything_) subscription->MarkPending(row.sequence);
  if (by_number_.empty() && by_job_set_.empty()) return;
  for (const stored::Event& event : row.content.events()) {
    note(by_number_, event.job().subject().number());
    ForEachJobSet(event.job(), [&](const std::string& job_set) { note(by_job_set_, job_set); });
  }
}

std::shared_ptr<const View> Feed::view() const {
  const std::lock_guard lock(mutex_);
  return view_;
}

size_t Feed::published_bytes() const {
  const std::lock_guard lock(mutex_);
  return published_bytes_;
}

// Readers of the same large row share one decoded copy, so that many stalled watchers do not hold
// one each.
Result<std::shared_ptr<const Row>> Feed::DecodeShared(uint64_t sequence,
                                                      std::string_view bytes) const {
  if (bytes.size() < kReadBytes) return DecodeRow(sequence, bytes);
  const std::lock_guard lock(large_mutex_);
  std::erase_if(large_, [](const auto& entry) { return entry.second.expired(); });
  if (auto row = large_[sequence].lock()) return row;
  ASSIGN_OR_RETURN(auto row, DecodeRow(sequence, bytes));
  large_[sequence] = row;
  return row;
}

Result<Rows> Feed::Read(uint64_t after, uint64_t through) const {
  Rows rows;
  size_t bytes = 0;
  const auto take = [&](std::shared_ptr<const Row> row) {
    bytes += row->bytes;
    rows.push_back(std::move(row));
    return bytes < kReadBytes && rows.back()->sequence < through;
  };
  if (const std::lock_guard lock(mutex_); !tail_.empty() && tail_.front()->sequence <= after + 1) {
    size_t at = after + 1 - tail_.front()->sequence;
    while (take(tail_.at(at))) ++at;
    return rows;
  }
  Status decoded;
  RETURN_IF_ERROR(log_.Read(after, through, [&](uint64_t sequence, std::string_view data) {
    auto row = DecodeShared(sequence, data);
    decoded = row.status();
    return row.ok() && take(*std::move(row));
  }));
  RETURN_IF_ERROR(decoded);
  return rows;
}

}  // namespace berth
