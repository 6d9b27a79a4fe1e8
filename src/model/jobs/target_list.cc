#include "model/jobs/target_list.h"

#include <utility>

#include "base/digest.h"
#include "base/status.h"
#include "berth/stored/events.pb.h"

namespace berth {

std::string TargetList::Pack(std::span<const uint64_t> numbers) {
  stored::NumberList list;
  for (size_t at = 0; at < numbers.size();) {
    const uint64_t gap = numbers[at] - (at == 0 ? 0 : numbers[at - 1]);
    uint64_t repeats = 0;
    for (++at; at < numbers.size() && numbers[at] - numbers[at - 1] == gap; ++at) ++repeats;
    list.add_gaps(gap);
    if (repeats == 1) list.add_gaps(gap);
    if (repeats <= 1) continue;
    list.add_gaps(0);
    list.add_gaps(repeats);
  }
  return list.SerializeAsString();
}

TargetList::TargetList(std::string packed) : packed_(std::move(packed)), key_(Digest(packed_)) {}

std::vector<uint64_t> TargetList::Numbers() const {
  stored::NumberList list;
  BERTH_CHECK(list.ParseFromString(packed_));
  std::vector<uint64_t> numbers;
  uint64_t number = 0;
  for (int at = 0; at < list.gaps_size(); ++at) {
    const bool is_repeat = list.gaps(at) == 0;
    const uint64_t gap = list.gaps(is_repeat ? at - 1 : at);
    for (uint64_t times = is_repeat ? list.gaps(++at) : 1; times > 0; --times)
      numbers.push_back(number += gap);
  }
  return numbers;
}

}  // namespace berth
