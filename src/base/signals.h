// Converting between the numbers and the names of signals.
#pragma once

#include <string>
#include <string_view>

#include "base/status.h"

namespace berth {

// "SIGUSR1", or "signal 40".
std::string SignalName(int signal);

// "USR1", "SIGUSR1" or "10", in either case.
Result<int> ParseSignal(std::string_view text);

}  // namespace berth
