#include "daemon/front_ends.h"

#include "api/armada/front_end.h"
#include "api/native/methods.h"
#include "api/web/front_end.h"

namespace berth {

ApiFrontEnds::ApiFrontEnds(const ServeSettings& settings)
    : mesos_(settings.mesos), yarn_(settings.yarn), serves_yarn_(settings.yarn.listens) {}

std::vector<CorePlugin::Maker> ApiFrontEnds::CorePlugins() const {
  // Mesos's plugin runs even without --mesos, to follow the tasks that frameworks started earlier.
  std::vector<CorePlugin::Maker> makers = {mesos_.plugin()};
  if (serves_yarn_) makers.push_back(yarn_.plugin());
  return makers;
}

Result<Services> ApiFrontEnds::MakeServices(Server& server) const {
  Services services;
  AddNativeApi(server, services);
  AddArmadaApi(server, services);
  AddWebUi(services);
  mesos_.AddTo(server, services);
  if (serves_yarn_) RETURN_IF_ERROR(yarn_.AddTo(server, services));
  return services;
}

}  // namespace berth
