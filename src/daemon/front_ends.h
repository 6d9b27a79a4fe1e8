// The one place that names every front end.
#pragma once

#include <vector>

#include "api/mesos/front_end.h"
#include "api/yarn/front_end.h"
#include "daemon/serve_settings.h"

namespace berth {

// The front ends that the settings ask for. They last as long as the process, and are added to
// each Server that it opens.
class ApiFrontEnds {
 public:
  // `settings` must be complete.
  explicit ApiFrontEnds(const ServeSettings& settings);

  // The plugins that the front ends need in the core, for ServerSettings.
  std::vector<CorePlugin::Maker> CorePlugins() const;
  // The methods, routes and metrics for Server::Listen.
  Result<Services> MakeServices(Server& server) const;

 private:
  const MesosApi mesos_;
  const YarnApi yarn_;
  const bool serves_yarn_;
};

}  // namespace berth
