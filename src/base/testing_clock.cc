// A fake wall clock for end-to-end tests. With this library preloaded, system_clock stands still at
// the Unix time, in seconds, that is written in the file named by TEST_CLOCK. libfaketime is not
// used because it cannot start beside jemalloc.

#include <chrono>
#include <cstdlib>
#include <fstream>

std::chrono::system_clock::time_point std::chrono::system_clock::now() noexcept {
  int64_t count = 0;
  std::ifstream(std::getenv("TEST_CLOCK")) >> count;
  return time_point(std::chrono::seconds(count));
}
