// The flags that say where and with whom a job runs, and their counterparts on nodes.
#pragma once

#include <string>

#include "berth/v1/types.pb.h"
#include "text/options.h"

namespace berth {

struct JobDraft;

Options PlacementOptions(JobDraft& draft);

// Parses "[MODEL:]N". The count goes into `resources`, and the model, if any, into `labels`.
Status ParseGpus(std::string_view text, v1::Resources& resources,
                 google::protobuf::Map<std::string, std::string>& labels);

// "KEY[=VALUE][:EFFECT]".
Result<v1::Toleration> ParseToleration(std::string_view text);

// These format a value in the syntax of --select and --tolerate.
std::string FormatRule(const v1::LabelRule& rule);
std::string FormatToleration(const v1::Toleration& toleration);

}  // namespace berth
