// The notices that wait to be sent. They are records of the state, so each is stored in the same
// commit as its cause, and outlasts a restart and a failover.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "berth/stored/notices.pb.h"
#include "berth/v1/notices.pb.h"
#include "core/recorder.h"

namespace berth {

// Adds and removes notices on the core's thread. Each owner has a backlog of their own, so that one
// owner's flood takes no room from another.
class NoticeOutbox {
 public:
  static constexpr int64_t kMaxPerOwner = 1000;

  explicit NoticeOutbox(Recorder& recorder);

  // Whether the owner's backlog can take another notice. If not, call Drop instead of Add.
  bool HasRoomFor(const std::string& owner) const;
  void Add(const v1::JobNotice& notice);
  void Drop(const std::string& owner);
  // Stores the count of the notices that have been dropped. Call it after a series of drops.
  void StoreDrops();
  // Does nothing if no notice has this key.
  void Remove(const std::string& key);

 private:
  Recorder& recorder_;
  std::map<std::string, int64_t> waiting_;  // By owner, without zeros.
  stored::DroppedNotices dropped_;
  bool has_new_drops_ = false;
};

struct WaitingNotice {
  std::string key;
  v1::JobNotice notice;
};

// These read any state, on any thread.
std::vector<WaitingNotice> OldestNoticeOfEachOwner(const State& state);
int64_t CountWaitingNotices(const State& state);
stored::DroppedNotices ReadDroppedNotices(const State& state);

}  // namespace berth
