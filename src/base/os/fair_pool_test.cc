#include "base/os/fair_pool.h"

#include <atomic>
#include <future>

#include "base/testing.h"

namespace berth {
namespace {

// A pool with tasks that hold their threads until the test ends. If a task that should get past
// them does not, the test hangs.
class FairPoolTest : public testing::Test {
 protected:
  ~FairPoolTest() override { release_.set_value(); }

  // Posts 100 slow tasks, and waits until `starting` of them run.
  void Flood(const FairPool::Flow& flow, int starting) {
    for (int i = 0; i < 100; ++i) {
      pool_.Post(flow, [this, released = released_] {
        {
          const std::lock_guard lock(mutex_);
          ++started_;
        }
        changed_.notify_all();
        released.wait();
      });
    }
    expected_ += starting;
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [this] { return started_ >= expected_; });
  }

  // Runs a short task to its end, and returns how many slow ones have started.
  int RunShort(const FairPool::Flow& flow) {
    const auto done = std::make_shared<std::promise<void>>();
    pool_.Post(flow, [done] { done->set_value(); });
    done->get_future().wait();
    const std::lock_guard lock(mutex_);
    return started_;
  }

  const char kinds_[4] = {};

 private:
  std::promise<void> release_;
  std::shared_future<void> released_ = release_.get_future().share();
  std::mutex mutex_;
  std::condition_variable changed_;
  int started_ = 0;
  int expected_ = 0;
  FairPool pool_{"test", {.threads = 16, .threads_per_flow = 3}};
};

TEST_F(FairPoolTest, AShortTaskGetsPastTheSameUsersOtherFlows) {
  Flood({"ann", &kinds_[0], true}, 3);
  EXPECT_EQ(RunShort({"ann", &kinds_[0], false}), 3);
  EXPECT_EQ(RunShort({"ann", &kinds_[1], true}), 3);
}

TEST_F(FairPoolTest, EachUserTakesAtMostHalfOfWhatIsLeft) {
  Flood({"ann", &kinds_[0]}, 3);
  Flood({"ann", &kinds_[1]}, 3);
  Flood({"ann", &kinds_[2]}, 2);
  Flood({"ann", &kinds_[3]}, 0);
  Flood({"bob", &kinds_[0]}, 3);
  Flood({"bob", &kinds_[1]}, 1);
  Flood({"cat", &kinds_[0]}, 2);
  EXPECT_EQ(RunShort({"dan", &kinds_[0]}), 14);
}

TEST(FairPool, FlowsTakeTurnsAndStopRunsWhatTasksPost) {
  std::string order;
  FairPool pool("test", {.threads = 1});
  pool.Post({"first"}, [&] {
    for (const char task : std::string("aaabbc"))
      pool.Post({std::string(1, task)}, [&order, task] { order += task; });
  });
  pool.Stop();
  EXPECT_EQ(order, "abcaba");
}

TEST(FairPool, EveryTaskRunsOnce) {
  std::atomic<int> runs = 0;
  FairPool pool("test", {.threads = 8, .threads_per_flow = 2});
  for (int i = 0; i < 10'000; ++i) pool.Post({std::to_string(i % 7)}, [&] { ++runs; });
  pool.Stop();
  EXPECT_EQ(runs.load(), 10'000);
}

}  // namespace
}  // namespace berth
