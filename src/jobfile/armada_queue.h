// Armada's queues as berth's own, and back.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "berth/v1/types.pb.h"
#include "compat/armada/queue.pb.h"

namespace berth {

// Replaces all that Armada can say of a queue but its cordon, and keeps the rest of `base`. Errors
// start with the field.
Result<v1::Queue> FromArmadaQueue(const api::Queue& queue, v1::Queue base = {});
// A weight above 1 is a priority factor of 1, because Armada's clients refuse a lower one.
api::Queue ToArmadaQueue(const v1::Queue& queue, bool cordoned);

struct QueueFile {
  struct Entry {
    v1::Queue queue;
    bool cordoned = false;
  };
  std::vector<Entry> queues;  // Never empty.
  std::vector<std::string> warnings;
};

// One queue in each document. Errors name the file, the line and the field.
Result<QueueFile> ReadQueueFile(const std::string& name, std::string_view bytes);

}  // namespace berth
