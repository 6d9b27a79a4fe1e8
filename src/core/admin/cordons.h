// Commands on cordons. An unknown executor, node or queue is kNotFound.
#pragma once

#include <string>

#include "berth/v1/api.pb.h"
#include "core/recorder.h"

namespace berth {

// The full name of the node that a user means by NAME or EXECUTOR/NAME.
Result<std::string> FindNodeName(const Model& model, const std::string& name);

Result<v1::Cordon> AddCordon(Recorder& recorder, const v1::CordonRequest& request,
                             const std::string& author);
Result<v1::LiftCordonResponse> RemoveCordon(Recorder& recorder, const v1::CordonRequest& request,
                                            const std::string& author);

// Sets or lifts the cordon of an executor, which need not exist. It records an event even if
// nothing changes.
Status StoreExecutorCordon(Recorder& recorder, const std::string& name, bool cordoned,
                           const std::string& reason, const std::string& author);

// Lifts the executor's cordon, which is its only setting, and records that as a deletion.
Status RemoveExecutorSettings(Recorder& recorder, const std::string& name,
                              const std::string& author);

}  // namespace berth
