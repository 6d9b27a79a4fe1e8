// The entry point of the YARN front end. docs/yarn.md says how YARN's concepts map to berth's.
//
// The subfolders are:
//   resource_manager/  the core plugin, with all state and logic
//   ipc/               Hadoop's RPC protocols, served and called
//   rest/              the REST API and the web application proxy
#pragma once

#include "api/yarn/settings.h"
#include "core/plugins/core_plugin.h"
#include "server/server.h"

namespace berth {

// A ResourceManager for unmodified Hadoop NodeManagers and clients.
class YarnApi {
 public:
  // Settings::Complete must have succeeded on `settings`.
  explicit YarnApi(yarn::Settings settings);

  // Returns the factory of the core plugin, which belongs in the server's settings.
  CorePlugin::Maker plugin() const;
  // Adds the native calls about applications, and opens YARN's ports. With --yarn-namenode the
  // ports may open later, in the background, once the NameNode is ready.
  Status AddTo(Server& server, Services& services) const;

  struct Shared;

 private:
  std::shared_ptr<Shared> shared_;
};

}  // namespace berth
