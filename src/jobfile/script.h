#pragma once

#include <optional>
#include <span>
#include <string>

#include "jobfile/job_options.h"

namespace berth {

// The script in a file that starts with "#!", or nothing. One that was saved with a byte order
// mark, as UTF-16 or with CRLF is made plain; any other is kept byte for byte.
std::optional<std::string> AsScript(std::string_view bytes);

// One job, set by the #BERTH and #SBATCH lines before the script's first command. `command` is the
// script's name and arguments.
Result<Drafts> ReadScript(std::string script, std::span<const std::string> command);

}  // namespace berth
