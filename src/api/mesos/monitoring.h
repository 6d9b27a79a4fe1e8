// The master's pages for monitoring, in JSON. They say "slave" where the API says "agent".
#pragma once

#include <string>

#include "api/mesos/master.h"
#include "model/scheduler_snapshot.h"

namespace berth::mesos {

struct Sight {
  const View& view;
  const Summary& summary;
  Address address;
  Time started;
  Time now;
};

std::string StatePage(const Sight& sight);
std::string SnapshotPage(const Sight& sight);

}  // namespace berth::mesos
