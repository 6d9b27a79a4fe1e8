#pragma once

#include "base/options.h"
#include "berth/v1/api.pb.h"
#include "client/client.h"

namespace berth::cli {

// The flags that select jobs.
Options SelectionOptions(v1::Selection& selection);

// Adds the operands as ids.
Status SelectIds(const Flags& flags, v1::Selection& selection);

// Tells a caller who asks for the jobs of `user`, or with none for everyone's, if they may not see
// them all.
void NoteHiddenJobs(Client& client, std::string_view user);
void NoteHiddenJobs(Client& client, const v1::Selection& selection);

}  // namespace berth::cli
