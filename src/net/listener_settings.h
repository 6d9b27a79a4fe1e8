// The settings that the gRPC and HTTP servers share.
#pragma once

#include <memory>

#include "net/address.h"

namespace berth {

class Certificates;

struct ListenerSettings {
  Address address;                             // Port 0 picks a free one.
  std::shared_ptr<Certificates> certificates;  // Null for no TLS.
  size_t max_connections = 0;                  // See ConnectionTable.
};

}  // namespace berth
