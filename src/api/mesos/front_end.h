// The entry point of the Mesos front end. docs/mesos.md says how Mesos's concepts map to berth's.
#pragma once

#include <memory>

#include "api/mesos/settings.h"
#include "server/server.h"

namespace berth {

namespace mesos {
class Master;
}

inline constexpr const char* kMesosListener = "mesos";

// A Mesos master for frameworks that use the v1 HTTP scheduler API. Its plugin runs even without
// --mesos, so that the records of tasks that were started earlier stay up to date.
class MesosApi {
 public:
  explicit MesosApi(mesos::Settings settings) : settings_(std::move(settings)) {}

  // Returns the factory of the core plugin, which belongs in the server's settings.
  CorePlugin::Maker plugin() const;
  // Adds the Mesos port and the native call ListFrameworks. Does nothing without --mesos.
  void AddTo(Server& server, Services& services) const;

 private:
  mesos::Settings settings_;
  // Points to the plugin of the current core, and changes whenever the core is rebuilt. Only the
  // core's thread may follow it.
  std::shared_ptr<mesos::Master*> master_ = std::make_shared<mesos::Master*>();
};

}  // namespace berth
