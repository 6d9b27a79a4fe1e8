#include "api/yarn/settings.h"

#include <filesystem>

#include "model/validation/queue_rules.h"

namespace berth::yarn {

Status Settings::Complete(const std::string& own_host) {
  if (queues.empty()) queues.emplace_back(kDefaultQueue);
  if (web.host.empty()) web.host = own_host;
  if (address.host.empty())
    address.host = allowed_networks.IsOnlyLoopback() ? "127.0.0.1" : "0.0.0.0";
  for (Address* open : {&address, &history, &history_web}) {
    if (open->host.empty()) open->host = address.host;
    if (allowed_networks.IsOnlyLoopback() && !IsLoopback(open->host)) {
      return Invalid(
          "Hadoop's protocols believe any caller, so listening on {} needs --yarn-allow with the "
          "hosts to admit",
          open->host);
    }
  }
  for (const Address* fixed : {&address, &web, &history, &history_web}) {
    if (fixed->port == 0) return Invalid("YARN needs fixed ports, because site files name them");
  }
  if (!hadoop_home.empty()) hadoop_home = std::filesystem::absolute(hadoop_home);
  return Ok();
}

v1::HadoopSite Settings::Site(const std::string& name) const {
  const auto reached = [&](const Address& listener) {
    const bool on_all = listener.ForLocalClient().host != listener.host;
    return Address{on_all ? name : listener.host, listener.port}.ToString();
  };
  v1::HadoopSite site;
  site.set_resource_manager(reached(address));
  site.set_web(reached(web));
  if (name_node) site.set_name_node(name_node->ToString());
  if (!hadoop_home.empty()) {
    site.set_home(hadoop_home);
    site.set_history(reached(history));
    site.set_history_web(reached(history_web));
  }
  return site;
}

}  // namespace berth::yarn
