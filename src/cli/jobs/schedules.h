// What `berth submit` says of a schedule that it has made.
#pragma once

#include <string>

#include "berth/v1/schedules.pb.h"

namespace berth::cli {

// Such as "2026-03-01 14:00 (Europe/Berlin)".
std::string DescribeNextFiring(const v1::Schedule& schedule);

}  // namespace berth::cli
