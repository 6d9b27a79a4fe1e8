#pragma once

#include <memory>

#include "api/mesos/settings.h"
#include "server/server.h"

namespace berth {

namespace mesos {
class Master;
}

inline constexpr const char* kMesosListener = "mesos";

// A Mesos master for frameworks that use the v1 HTTP API. It follows their tasks even while it does
// not listen.
class MesosApi {
 public:
  explicit MesosApi(mesos::Settings settings) : settings_(std::move(settings)) {}

  // For the server's settings.
  Resident::Maker resident() const;
  void AddTo(Server& server, Services& services) const;

 private:
  mesos::Settings settings_;
  // That of the current core, and only for the core's thread.
  std::shared_ptr<mesos::Master*> master_ = std::make_shared<mesos::Master*>();
};

}  // namespace berth
