// List-and-watch of Kubernetes objects, like client-go's Reflector.
#pragma once

#include <absl/container/flat_hash_map.h>

#include "agent/kubernetes/client/api_client.h"

namespace berth::kubernetes {

// Follows all objects of one kind: it lists them in pages, watches from there, and lists again
// whenever it may have missed something. It never gives up.
class Reflector {
 public:
  struct Handlers {
    // Called for each new or changed object, and with its last state before `on_gone`.
    std::function<void(const std::string& serialized)> on_object;
    std::function<void(const std::string& uid)> on_gone;
    // Called with the result of each attempt to list.
    std::function<void(const Status&)> on_listed;
  };

  // `target` ends with "?" or "&".
  Reflector(EventLoop& loop, ApiClient& api, std::string target, Handlers handlers)
      : loop_(loop), api_(api), target_(std::move(target)), handlers_(std::move(handlers)) {}

  // Starts, or starts over.
  void List();

  // Records that this object exists, so that it is reported gone if a later list lacks it.
  void Expect(const std::string& uid) { listed_in_[uid] = lists_; }

  // Whether a list has completed since the last failure, and since the last Invalidate.
  bool is_current() const { return is_current_; }
  void Invalidate();

 private:
  void AskForPage(const std::string& from);
  void TakePage(const Result<std::string>& body);
  void Watch();
  void TakeEvents(std::string_view data);
  Status TakeEvent(const meta::WatchEvent& event);
  void ListLater();

  EventLoop& loop_;
  ApiClient& api_;
  std::string target_;
  Handlers handlers_;

  // By uid: the number of the last list during which the object was seen.
  absl::flat_hash_map<std::string, uint64_t> listed_in_;
  uint64_t lists_ = 0;
  bool is_current_ = false;
  std::string version_;
  std::string unread_;
  Backoff backoff_;
  CancelHandle next_;
};

}  // namespace berth::kubernetes
