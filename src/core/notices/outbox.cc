#include "core/notices/outbox.h"

namespace berth {
namespace {

// The key of a notice is this prefix, its owner, a NUL, and its position in the log.
constexpr const char* kWaitingPrefix = "notices/waiting/";
constexpr const char* kDroppedKey = "notices/dropped";

v1::JobNotice ParseNotice(const std::string& value) {
  v1::JobNotice notice;
  BERTH_CHECK(notice.ParseFromString(value));
  return notice;
}

}  // namespace

NoticeOutbox::NoticeOutbox(Recorder& recorder)
    : recorder_(recorder), dropped_(ReadDroppedNotices(recorder.state())) {
  recorder.state().ForEachRecord(
      kWaitingPrefix, [&](const std::string& value) { ++waiting_[ParseNotice(value).owner()]; });
}

bool NoticeOutbox::HasRoomFor(const std::string& owner) const {
  const auto found = waiting_.find(owner);
  return found == waiting_.end() || found->second < kMaxPerOwner;
}

void NoticeOutbox::Add(const v1::JobNotice& notice) {
  ++waiting_[notice.owner()];
  recorder_.SetRecord(fmt::format("{}{}{}{:020}{:010}", kWaitingPrefix, notice.owner(), '\0',
                                  recorder_.state().sequence, recorder_.row().events_size()),
                      notice.SerializeAsString());
}

void NoticeOutbox::Drop(const std::string& owner) {
  dropped_.set_count(dropped_.count() + 1);
  dropped_.set_latest_owner(owner);
  has_new_drops_ = true;
}

void NoticeOutbox::StoreDrops() {
  if (std::exchange(has_new_drops_, false))
    recorder_.SetRecord(kDroppedKey, dropped_.SerializeAsString());
}

void NoticeOutbox::Remove(const std::string& key) {
  const auto* record = recorder_.state().records.Find(key);
  if (record == nullptr) return;
  const std::string owner = ParseNotice((*record)->value()).owner();
  if (--waiting_[owner] == 0) waiting_.erase(owner);
  recorder_.DeleteRecord(key);
}

std::vector<WaitingNotice> OldestNoticeOfEachOwner(const State& state) {
  std::vector<WaitingNotice> oldest;
  for (std::string from = kWaitingPrefix;;) {
    const stored::Record* next = nullptr;
    state.records.Scan(from, [&](const auto& record) {
      next = record.get();
      return false;
    });
    if (next == nullptr || !next->key().starts_with(kWaitingPrefix)) return oldest;
    oldest.push_back({next->key(), ParseNotice(next->value())});
    // All keys of this owner go on with a NUL, so they come before this one.
    from = kWaitingPrefix + oldest.back().notice.owner() + '\1';
  }
}

int64_t CountWaitingNotices(const State& state) {
  int64_t count = 0;
  state.ForEachRecord(kWaitingPrefix, [&](const std::string& /*value*/) { ++count; });
  return count;
}

stored::DroppedNotices ReadDroppedNotices(const State& state) {
  stored::DroppedNotices dropped;
  if (const auto* record = state.records.Find(kDroppedKey))
    BERTH_CHECK(dropped.ParseFromString((*record)->value()));
  return dropped;
}

}  // namespace berth
