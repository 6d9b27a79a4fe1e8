// Sets of port numbers, which nodes offer to frameworks.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/status.h"
#include "berth/v1/types.pb.h"

namespace berth {

using PortRanges = google::protobuf::RepeatedPtrField<v1::PortRange>;

// A set of port numbers.
class Ports {
 public:
  using Range = std::pair<uint32_t, uint32_t>;  // Both ends are included.

  Ports() = default;
  // The ranges may be in any order and may overlap. None may end before it starts, or after 65535.
  explicit Ports(std::vector<Range> ranges);
  explicit Ports(const PortRanges& ranges);
  // "31000-31999,8080", with or without brackets.
  static Result<Ports> Parse(std::string_view text);

  // The ranges ascend, and no two overlap or are adjacent.
  const std::vector<Range>& ranges() const { return ranges_; }
  bool empty() const { return ranges_.empty(); }
  int64_t Count() const;
  bool Contains(const Ports& other) const { return other.Without(*this).empty(); }
  // The lowest `count` ports, or all of them if there are fewer.
  Ports Lowest(int64_t count) const;
  Ports Without(const Ports& other) const;
  void Add(const Ports& other);

  PortRanges ToMessage() const;
  // "31000-31999, 8080-8080".
  std::string ToString() const;

 private:
  std::vector<Range> ranges_;
};

}  // namespace berth
