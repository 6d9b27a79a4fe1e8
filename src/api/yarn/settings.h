// The settings of the YARN front end, from the flags of `berth serve`.
#pragma once

#include <optional>

#include "berth/v1/api.pb.h"
#include "net/address.h"
#include "net/networks.h"

namespace berth::yarn {

// The owners of applications' jobs have names that start with this. No user's name may.
inline constexpr const char* kOwnerPrefix = "yarn:";

// An address with an empty host gets its default from Complete.
struct Settings {
  // Fills in the defaults and validates the result. The REST API needs a token, so it defaults to
  // `own_host`, the host of berth's own ports. The other listeners trust any caller, so they may be
  // reachable beyond loopback only with --yarn-allow.
  Status Complete(const std::string& own_host);
  // Returns the addresses for Hadoop's site files. Call Complete first. `name` is the host name to
  // give for a listener that is bound to a wildcard address.
  v1::HadoopSite Site(const std::string& name) const;

  // Whether --yarn was given.
  bool listens = false;
  // The listeners: Hadoop's IPC, the REST API, and the JobHistory server's IPC and web pages.
  Address address{"", 8032};
  Address web{"", 8088};
  Address history{"", 10020};
  Address history_web{"", 19888};
  // The hosts that may connect to the IPC port, and that berth connects to (--yarn-allow).
  Networks allowed_networks;
  // The queues that are open to YARN, with their subqueues. The default is "default".
  std::vector<std::string> queues;
  // The fraction of a queue that ApplicationMasters may hold; see resource_manager/am_limit.h.
  double master_share = 0.25;
  // If set, the ports open only once this NameNode is ready.
  std::optional<Address> name_node;
  // If set, berth runs the JobHistory server of this installation.
  std::string hadoop_home;
};

}  // namespace berth::yarn
