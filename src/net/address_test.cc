#include "net/address.h"

#include <gtest/gtest.h>

namespace berth {
namespace {

TEST(Address, ReadsWhatItWrites) {
  for (const char* text : {"127.0.0.1:80", "head.example:50051", "[::1]:0", ":8080"}) {
    EXPECT_EQ(Address::Parse(text).value().ToString(), text);
  }
  for (const char* bad : {"head", "head:", "head:65536", "::1:80", "http://head:80"}) {
    EXPECT_FALSE(Address::Parse(bad).ok()) << bad;
  }
}

TEST(Address, LoopbackGoesByTheWholeName) {
  for (const char* host : {"127.0.0.1", "127.8.9.1", "::1", "localhost"})
    EXPECT_TRUE(IsLoopback(host));
  for (const char* host : {"", "0.0.0.0", "::", "127.0.0.1.example", "localhost.example"}) {
    EXPECT_FALSE(IsLoopback(host)) << host;
  }
}

}  // namespace
}  // namespace berth
