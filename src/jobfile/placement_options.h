// The flags that say where and with whom a job runs, and their counterparts on nodes.
#pragma once

#include <string>

#include "base/options.h"
#include "berth/v1/types.pb.h"

namespace berth {

struct Draft;

Options PlacementOptions(Draft& draft);

// "[MODEL:]N". The model goes into `labels`.
Status ParseGpus(std::string_view text, v1::Resources& resources,
                 google::protobuf::Map<std::string, std::string>& labels);

// "KEY[=VALUE][:EFFECT]".
Result<v1::Toleration> ParseToleration(std::string_view text);

// As the flags take them.
std::string FormatRule(const v1::LabelRule& rule);
std::string FormatToleration(const v1::Toleration& toleration);

}  // namespace berth
