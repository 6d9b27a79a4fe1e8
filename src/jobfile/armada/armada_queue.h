// Converts between Armada's queues and berth's, and reads Armada's queue files.
#pragma once

#include <string>
#include <vector>

#include "base/status.h"
#include "berth/v1/types.pb.h"
#include "compat/armada/queue.pb.h"

namespace berth {

// Returns `base` with every setting replaced that an Armada queue can express, except the cordon.
// berth's other settings are kept. An error message starts with the field's path.
Result<v1::Queue> FromArmadaQueue(const api::Queue& queue, v1::Queue base = {});
// The priority factor is the inverse of the weight. A weight above 1 becomes a factor of 1, because
// Armada's clients refuse a lower factor.
api::Queue ToArmadaQueue(const v1::Queue& queue, bool cordoned);

struct QueueFile {
  struct Entry {
    v1::Queue queue;
    bool cordoned = false;
  };
  std::vector<Entry> queues;  // Never empty.
  std::vector<std::string> warnings;
};

// Reads a YAML or JSON file with one queue in each document. Errors name the file, the line and the
// field.
Result<QueueFile> ReadQueueFile(const std::string& name, std::string_view bytes);

}  // namespace berth
