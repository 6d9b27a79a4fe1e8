// Which begin times a submission or an update may ask for.
#pragma once

#include "base/status.h"
#include "base/time.h"

namespace berth {

// Refuses a time that is long past or absurdly far ahead. 0 stands for no begin time.
Status CheckBeginTime(int64_t begin_time_us, Time now);

}  // namespace berth
