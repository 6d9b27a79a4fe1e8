#pragma once

#include <optional>
#include <span>
#include <string>

#include "jobfile/job_options.h"

namespace berth {

// The script in a file that starts with "#!", as UTF-8 with "\n" line ends, or nothing. Bytes that
// are not text are an error, with the file and the line.
Result<std::optional<std::string>> AsScript(const std::string& name, std::string_view bytes);

// One job, set by the #BERTH and #SBATCH lines before the script's first command. `command` is the
// script's name and arguments.
Result<Drafts> ReadScript(std::string script, std::span<const std::string> command);

}  // namespace berth
