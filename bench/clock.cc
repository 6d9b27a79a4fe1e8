// Prints the time at which it started, in nanoseconds. Linked statically, so that this is when its
// process began, and not when some libraries and a locale had been loaded.
#include <chrono>
#include <cstdio>

int main() {
  const std::chrono::nanoseconds now = std::chrono::system_clock::now().time_since_epoch();
  return std::printf("%lld\n", static_cast<long long>(now.count())) > 0 ? 0 : 1;
}
