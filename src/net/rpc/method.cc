#include "net/rpc/method.h"

namespace berth {
namespace {

class OneRequestHandler final : public Handler {
 public:
  explicit OneRequestHandler(std::function<void(Message&)> serve) : serve_(std::move(serve)) {}

  void OnRequest(Message& request) override { serve_(request); }

 private:
  std::function<void(Message&)> serve_;
};

}  // namespace

Method OneRequestMethod(
    const Message& request_type,
    std::function<void(const Caller&, Message&, const std::shared_ptr<Call>&)> serve) {
  return {
      .request_type = &request_type,
      .open = [serve = std::move(serve)](const Caller& caller, const std::shared_ptr<Call>& call) {
        return std::make_unique<OneRequestHandler>(
            [&serve, caller, call](Message& request) { serve(caller, request, call); });
      }};
}

}  // namespace berth
