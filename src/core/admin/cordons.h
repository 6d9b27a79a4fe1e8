// Commands on cordons. An unknown executor, node or queue is kNotFound.
#pragma once

#include <string>

#include "berth/v1/api.pb.h"
#include "core/recorder.h"

namespace berth {

Result<v1::Cordon> AddCordon(Recorder& recorder, const v1::CordonRequest& request,
                             const std::string& author);
Result<v1::LiftCordonResponse> RemoveCordon(Recorder& recorder, const v1::CordonRequest& request,
                                            const std::string& author);

// Sets or lifts the cordon of an executor that need not exist. Either is recorded, even if it
// changes nothing.
Status StoreExecutorCordon(Recorder& recorder, const std::string& name, bool cordoned,
                           const std::string& reason, const std::string& author);

// Lifts the executor's cordon, which is its only setting, and records that as a deletion.
Status RemoveExecutorSettings(Recorder& recorder, const std::string& name,
                              const std::string& author);

}  // namespace berth
