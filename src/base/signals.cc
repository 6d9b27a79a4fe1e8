#include "base/signals.h"

#include <csignal>
#include <cstring>

#include "base/strings.h"

namespace berth {

std::string SignalName(int signal) {
  const char* name = sigabbrev_np(signal);
  return name != nullptr ? fmt::format("SIG{}", name) : fmt::format("signal {}", signal);
}

Result<int> ParseSignal(std::string_view text) {
  const std::string name = Upper(Trim(text));
  for (int signal = 1; signal < NSIG; ++signal) {
    const std::string own = SignalName(signal);
    if (own == name || own == "SIG" + name || ParseInteger<int>(name) == signal) return signal;
  }
  return Invalid("{} is not a signal such as USR1 or TERM", Quoted(text));
}

}  // namespace berth
