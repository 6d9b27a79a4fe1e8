#include "agent/kubernetes/client/reflector.h"

#include "base/os/system.h"

namespace berth::kubernetes {
namespace {

constexpr int kPageSize = 500;
constexpr auto kWatchLength = std::chrono::seconds(300);
// A watch that ends sooner than this counts as a failure, so that it is not repeated in a tight
// loop.
constexpr auto kMinHealthyWatch = std::chrono::seconds(5);

}  // namespace

void Reflector::List() {
  ++lists_;
  AskForPage("");
}

void Reflector::Invalidate() {
  if (std::exchange(is_current_, false)) List();
}

void Reflector::ListLater() {
  next_ = loop_.After(backoff_.Next(), [this] { List(); });
}

void Reflector::AskForPage(const std::string& from) {
  next_ = api_.Send(
      {.target = fmt::format("{}limit={}&continue={}", target_, kPageSize, EscapeForUrl(from)),
       .priority = ApiRequest::Priority::kHigh},
      [this](const Result<std::string>& body) { TakePage(body); });
}

void Reflector::TakePage(const Result<std::string>& body) {
  meta::AnyList page;
  if (const Status status = body.ok() ? Unwrap(*body, page) : body.status(); !status.ok()) {
    ListLater();
    if (status.code() == Code::kOutOfRange) return;
    is_current_ = false;
    return handlers_.on_listed(status);
  }
  meta::AnyObject object;
  for (const std::string& item : page.items()) {
    if (!object.ParseFromString(item)) continue;
    Expect(object.metadata().uid());
    handlers_.on_object(item);
  }
  if (!page.metadata().continue_().empty()) return AskForPage(page.metadata().continue_());

  std::vector<std::string> gone;
  for (const auto& [uid, list] : listed_in_) {
    if (list != lists_) gone.push_back(uid);
  }
  for (const std::string& uid : gone) {
    listed_in_.erase(uid);
    handlers_.on_gone(uid);
  }
  version_ = page.metadata().resourceversion();
  is_current_ = true;
  Watch();
  handlers_.on_listed(Ok());
}

void Reflector::Watch() {
  unread_.clear();
  next_ = api_.Send(
      {.target =
           fmt::format("{}watch=true&allowWatchBookmarks=true&timeoutSeconds={}&resourceVersion={}",
                       target_, kWatchLength.count(), EscapeForUrl(version_)),
       .priority = ApiRequest::Priority::kHigh,
       .idle_timeout = kWatchLength + std::chrono::seconds(30),
       .on_data = [this](std::string_view data) { TakeEvents(data); }},
      [this, began = SteadyNow()](const Result<std::string>& ended) {
        const bool was_healthy = SteadyNow() - began > kMinHealthyWatch;
        if (was_healthy) backoff_.Reset();
        if (ended.status().code() == Code::kPermissionDenied) handlers_.on_listed(ended.status());
        if (!ended.ok()) return ListLater();
        next_ = loop_.After(was_healthy ? Duration() : backoff_.Next(), [this] { Watch(); });
      });
}

void Reflector::TakeEvents(std::string_view data) {
  std::string_view rest = unread_.append(data);
  meta::WatchEvent event;
  while (rest.size() >= 4) {
    size_t size = 0;
    for (const char byte : rest.substr(0, 4)) size = size << 8 | static_cast<uint8_t>(byte);
    if (rest.size() - 4 < size) break;
    if (!event.ParseFromArray(rest.data() + 4, static_cast<int>(size)) || !TakeEvent(event).ok())
      return ListLater();
    rest.remove_prefix(4 + size);
  }
  unread_.erase(0, unread_.size() - rest.size());
}

Status Reflector::TakeEvent(const meta::WatchEvent& event) {
  if (event.type() == "ERROR") return ErrorFrom(500, event.object().raw());
  meta::AnyObject object;
  RETURN_IF_ERROR(Unwrap(event.object().raw(), object));
  version_ = object.metadata().resourceversion();
  if (event.type() == "BOOKMARK") return Ok();
  const std::string& uid = object.metadata().uid();
  Expect(uid);
  handlers_.on_object(object.SerializeAsString());
  if (event.type() != "DELETED") return Ok();
  listed_in_.erase(uid);
  handlers_.on_gone(uid);
  return Ok();
}

}  // namespace berth::kubernetes
