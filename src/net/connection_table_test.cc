#include "net/connection_table.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>

namespace berth {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Connections are numbered from 0, in the order in which they come.
class Port {
 public:
  explicit Port(size_t max_size) : table_(max_size) {}

  // Null if it is refused.
  ConnectionTable::Entry* Connect(const std::string& address) {
    const int number = next_++;
    auto entry = table_.Add(*Ip::Parse(address), [this, number] { closed_.push_back(number); });
    return (open_[number] = std::move(entry)).get();
  }

  void Call(const std::string& address, int times) {
    for (int made = 0; made < times; ++made) {
      ConnectionTable::Entry* entry = Connect(address);
      entry->Authenticate();
      entry->BeginCall();
    }
  }

  void HangUp(int number) { open_.erase(number); }
  const std::vector<int>& closed() const { return closed_; }

 private:
  ConnectionTable table_;
  std::map<int, std::shared_ptr<ConnectionTable::Entry>> open_;
  std::vector<int> closed_;
  int next_ = 0;
};

TEST(ConnectionTable, TheAddressWithTheMostLosesItsOldest) {
  Port port(4);
  port.Connect("10.0.0.1");
  for (int made = 0; made < 5; ++made) port.Connect("10.0.0.2");
  EXPECT_NE(port.Connect("10.0.0.3"), nullptr);
  EXPECT_THAT(port.closed(), ElementsAre(1, 2, 3));
}

TEST(ConnectionTable, ANetworkOfVersion6IsOneAddress) {
  Port port(3);
  for (const char* address : {"2001:db8:0:1::1", "2001:db8::1", "2001:db8::2", "2001:db8::3"})
    port.Connect(address);
  EXPECT_THAT(port.closed(), ElementsAre(1));
}

TEST(ConnectionTable, CallsAreSpared) {
  Port port(4);
  port.Call("10.0.0.1", 3);
  port.Call("10.0.0.2", 1);
  EXPECT_EQ(port.Connect("10.0.0.3"), nullptr);
  port.HangUp(0);
  EXPECT_NE(port.Connect("10.0.0.3"), nullptr);
  EXPECT_THAT(port.closed(), IsEmpty());
}

TEST(ConnectionTable, OneAddressCannotFillThePortEvenWithCalls) {
  Port port(10);
  port.Call("10.0.0.1", 10);
  EXPECT_EQ(port.Connect("10.0.0.1"), nullptr);
  EXPECT_NE(port.Connect("10.0.0.2"), nullptr);
  EXPECT_THAT(port.closed(), ElementsAre(0));
}

TEST(ConnectionTable, OnlyAConnectionWithoutACallIsOverdue) {
  constexpr Duration kNever = std::chrono::hours(24);
  Port port(1);
  ConnectionTable::Entry& entry = *port.Connect("10.0.0.1");
  EXPECT_TRUE(entry.IsOverdue({}, kNever));
  entry.Authenticate();
  EXPECT_FALSE(entry.IsOverdue({}, kNever));
  entry.BeginCall();
  EXPECT_FALSE(entry.IsOverdue({}, {}));
  entry.EndCall();
  EXPECT_TRUE(entry.IsOverdue(kNever, {}));
}

}  // namespace
}  // namespace berth
