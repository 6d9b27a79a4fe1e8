#pragma once

#include "api/yarn/settings.h"
#include "core/resident.h"
#include "server/server.h"

namespace berth {

// A ResourceManager for stock NodeManagers and clients.
class YarnApi {
 public:
  // The settings must be complete.
  explicit YarnApi(yarn::Settings settings);

  // For the server's settings.
  Resident::Maker resident() const;
  // With a NameNode to wait for, the ports open later.
  Status AddTo(Server& server, Services& services) const;

  struct Shared;

 private:
  std::shared_ptr<Shared> shared_;
};

}  // namespace berth
