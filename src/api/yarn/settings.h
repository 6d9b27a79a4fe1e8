#pragma once

#include <optional>

#include "berth/v1/api.pb.h"
#include "net/address.h"
#include "net/networks.h"

namespace berth::yarn {

// An empty host stands for the default.
struct Settings {
  // Fills in the hosts, with `own_host` for what needs a token. Refuses to open to all what needs
  // none.
  Status Complete(const std::string& own_host);
  // Once complete. `name` is how others reach a listener that is on every address.
  v1::HadoopSite Site(const std::string& name) const;

  bool listens = false;
  Address address{"", 8032};
  Address web{"", 8088};
  Address history{"", 10020};
  Address history_web{"", 19888};
  Networks admitted;
  std::vector<std::string> queues;  // Open to YARN, with their subqueues. Default: "default".
  double master_share = 0.25;
  std::optional<Address> name_node;
  std::string hadoop_home;
};

}  // namespace berth::yarn
