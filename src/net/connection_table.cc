#include "net/connection_table.h"

#include <sys/resource.h>

#include <list>
#include <map>
#include <mutex>

#include "base/os/system.h"

namespace berth {
namespace {

// The anonymous connections of one port may use an eighth of the descriptors. A server has up to
// five ports, and needs descriptors for its store too.
constexpr rlim_t kDescriptorsPerAnonymous = 8;

size_t MaxAnonymous() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  return files.rlim_cur / kDescriptorsPerAnonymous;
}

// With IPv6 one host can own a whole /64, so that counts as one address.
Ip HostOf(Ip peer) {
  if (!peer.IsV4()) std::fill(peer.bytes.begin() + 8, peer.bytes.end(), 0);
  return peer;
}

}  // namespace

// `mutex` guards this struct and every Member.
struct ConnectionTable::Groups {
  // Between groups of equal size, the earlier state is evicted first.
  enum class Activity : uint8_t { kAnonymous, kIdle, kInCall };
  using Key = std::pair<Ip, Activity>;

  bool IsFull() const { return size >= max_size || anonymous >= max_anonymous; }
  // Returns null if no connection may be evicted.
  Member* ChooseVictim(const Ip& newcomer) const;

  const size_t max_size;
  const size_t max_anonymous = MaxAnonymous();
  std::mutex mutex;
  // Each list has its oldest connection first, and no list is empty.
  std::map<Key, std::list<Member*>> by_key;
  size_t size = 0;
  size_t anonymous = 0;
};

class ConnectionTable::Member final : public Entry {
  using Activity = Groups::Activity;

 public:
  // The constructor and Evict need the caller to hold the lock.
  Member(std::shared_ptr<Groups> groups, const Ip& host, std::function<void()> close)
      : groups_(std::move(groups)), key_(host, Activity::kAnonymous), close_(std::move(close)) {
    Join();
  }

  ~Member() override {
    const std::lock_guard lock(groups_->mutex);
    if (!is_evicted_) Leave();
  }

  std::function<void()> Evict() {
    Leave();
    is_evicted_ = true;
    return std::move(close_);
  }

  SteadyTime since() const { return since_; }

  void Authenticate() override {
    const std::lock_guard lock(groups_->mutex);
    if (!std::exchange(is_authenticated_, true)) Regroup();
  }

  void BeginCall() override {
    const std::lock_guard lock(groups_->mutex);
    if (++calls_ == 1) Regroup();
  }

  void EndCall() override {
    const std::lock_guard lock(groups_->mutex);
    if (--calls_ == 0) Regroup();
  }

  bool IsOverdue(Duration anonymous, Duration authenticated) const override {
    const std::lock_guard lock(groups_->mutex);
    return calls_ == 0 && SteadyNow() - since_ >= (is_authenticated_ ? authenticated : anonymous);
  }

 private:
  void Join() {
    std::list<Member*>& group = groups_->by_key[key_];
    place_ = group.insert(group.end(), this);
    since_ = SteadyNow();
    ++groups_->size;
    if (key_.second == Activity::kAnonymous) ++groups_->anonymous;
  }

  void Leave() {
    const auto group = groups_->by_key.find(key_);
    group->second.erase(place_);
    if (group->second.empty()) groups_->by_key.erase(group);
    --groups_->size;
    if (key_.second == Activity::kAnonymous) --groups_->anonymous;
  }

  void Regroup() {
    if (is_evicted_) return;
    Leave();
    if (is_authenticated_) key_.second = calls_ > 0 ? Activity::kInCall : Activity::kIdle;
    Join();
  }

  const std::shared_ptr<Groups> groups_;
  Groups::Key key_;
  std::function<void()> close_;
  std::list<Member*>::iterator place_;
  SteadyTime since_;
  int64_t calls_ = 0;
  bool is_authenticated_ = false;
  bool is_evicted_ = false;
};

ConnectionTable::Member* ConnectionTable::Groups::ChooseVictim(const Ip& newcomer) const {
  Member* victim = nullptr;
  std::tuple<int64_t, Activity, SteadyTime> first;
  for (const auto& [key, group] : by_key) {
    const auto& [host, activity] = key;
    // If only the limit on anonymous connections is reached, evicting another kind would not help.
    if (activity != Activity::kAnonymous && size < max_size) continue;
    if (activity == Activity::kInCall && (host == newcomer || 10 * group.size() <= 9 * max_size))
      continue;
    const decltype(first) rank(-std::ssize(group), activity, group.front()->since());
    if (victim != nullptr && rank >= first) continue;
    victim = group.front();
    first = rank;
  }
  return victim;
}

ConnectionTable::ConnectionTable(size_t max_size) : groups_(new Groups{.max_size = max_size}) {}

std::shared_ptr<ConnectionTable::Entry> ConnectionTable::Add(const Ip& peer,
                                                             std::function<void()> close) {
  const Ip host = HostOf(peer);
  std::unique_lock lock(groups_->mutex);
  std::function<void()> close_victim;
  if (groups_->IsFull()) {
    Member* victim = groups_->ChooseVictim(host);
    if (victim == nullptr) return nullptr;
    close_victim = victim->Evict();
  }
  auto entry = std::make_shared<Member>(groups_, host, std::move(close));
  lock.unlock();
  if (close_victim) close_victim();
  return entry;
}

bool ConnectionTable::IsFull() const {
  const std::lock_guard lock(groups_->mutex);
  return groups_->IsFull();
}

}  // namespace berth
