// For end-to-end tests. With this library preloaded, the calendar stands still at the number of
// seconds that the file TEST_CLOCK holds. libfaketime cannot start beside jemalloc.

#include <chrono>
#include <cstdlib>
#include <fstream>

std::chrono::system_clock::time_point std::chrono::system_clock::now() noexcept {
  int64_t count = 0;
  std::ifstream(std::getenv("TEST_CLOCK")) >> count;
  return time_point(std::chrono::seconds(count));
}
