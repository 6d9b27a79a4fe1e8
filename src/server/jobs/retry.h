// `berth retry`: submitting new jobs in place of those that did not succeed.
#pragma once

#include "base/os/thread_pool.h"
#include "berth/v1/api.pb.h"
#include "server/server.h"

namespace berth {

// Carries out retry requests one at a time, because two at once could retry the same job twice. It
// has a thread of its own, since a request blocks until each of its submissions is on disk.
// Thread-safe. Pass it to Server::Keep, so that it is destroyed before the engine.
class RetryWorker {
 public:
  explicit RetryWorker(Server& server) : server_(server) {}

  // Retries the selected jobs, all of which the caller must own, and replies on the worker's
  // thread. A request is not atomic: after an error, the retries submitted so far remain, and the
  // message says how many there are.
  void Retry(const Caller& caller, const v1::RetryRequest& request,
             const Reply<v1::RetryResponse>& reply);

 private:
  Server& server_;
  ThreadPool thread_{"berth-retry", 1};
};

}  // namespace berth
