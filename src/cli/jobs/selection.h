// The flags and operands with which commands select jobs.
#pragma once

#include "berth/v1/api.pb.h"
#include "client/client.h"
#include "text/options.h"

namespace berth::cli {

// The filters, such as --queue and --state. `selection` must outlive them.
Options SelectionOptions(v1::Selection& selection);

// Adds the operands to the selection as job ids. A malformed id is a usage error.
Status SelectIds(const Flags& flags, v1::Selection& selection);

// Prints a note if the caller asks for other users' jobs and may not see all of them. An empty
// `user` means all users.
void NoteHiddenJobs(Client& client, std::string_view user);
void NoteHiddenJobs(Client& client, const v1::Selection& selection);

}  // namespace berth::cli
