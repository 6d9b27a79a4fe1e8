// Prints the time at which it started, in nanoseconds. It is linked statically, so that the time
// does not include the loading of shared libraries and a locale.
#include <chrono>
#include <cstdio>

int main() {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  return std::printf("%lld\n", static_cast<long long>(now.count())) > 0 ? 0 : 1;
}
