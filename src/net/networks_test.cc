#include "net/networks.h"

#include <gtest/gtest.h>

namespace berth {
namespace {

bool Holds(const Networks& networks, const char* ip) { return networks.Has(Resolve(ip)->front()); }

TEST(Networks, HoldOnlyLoopbackAtFirst) {
  const Networks networks;
  EXPECT_TRUE(networks.IsOnlyLoopback());
  for (const char* ip : {"127.0.0.1", "127.9.9.9", "::1"}) EXPECT_TRUE(Holds(networks, ip)) << ip;
  for (const char* ip : {"126.255.255.255", "10.0.0.1", "::2", "::"})
    EXPECT_FALSE(Holds(networks, ip)) << ip;
}

TEST(Networks, EndWhereTheirLengthsSay) {
  Networks networks;
  for (const char* text : {"10.1.16.0/20", "192.0.2.7", "2001:db8::/33"})
    ASSERT_TRUE(networks.Add(text).ok());
  for (const char* ip : {"10.1.16.0", "10.1.31.255", "192.0.2.7", "2001:db8:7fff::1"})
    EXPECT_TRUE(Holds(networks, ip)) << ip;
  for (const char* ip : {"10.1.15.255", "10.1.32.0", "192.0.2.6", "2001:db8:8000::1"})
    EXPECT_FALSE(Holds(networks, ip)) << ip;
}

TEST(Networks, RefuseWhatIsAmbiguous) {
  for (const char* text : {"", "10.1", "10.1/16", "10.0.0.0/33", "10.0.0.0/", "localhost/8"})
    EXPECT_FALSE(Networks().Add(text).ok()) << text;
}

}  // namespace
}  // namespace berth
