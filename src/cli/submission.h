// What `run` and `submit` share.
#pragma once

#include <span>

#include "client/client.h"
#include "jobfile/job_options.h"

namespace berth::cli {

// One job that runs these words, with no shell.
Drafts DraftCommand(std::span<const std::string> words);

// Applies the job flags to every draft, captures the caller's surroundings, prints the warnings,
// and checks all that can be checked without a server.
Result<v1::SubmitRequest> PrepareRequest(Drafts& drafts, const Flags& flags);

// An error about one job says where that job was written.
Result<v1::SubmitResponse> SubmitDrafts(Client& client, const v1::SubmitRequest& request,
                                        const Drafts& drafts);

}  // namespace berth::cli
