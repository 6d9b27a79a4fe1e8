// Reads batch scripts, whose leading comments can hold job flags.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "jobfile/job_options.h"

namespace berth {

// If the file starts with "#!", returns its text as UTF-8 with "\n" line ends, and otherwise
// nullopt. Bytes that are not text are an error, which names the file and the line.
Result<std::optional<std::string>> AsScript(const std::string& name, std::string_view bytes);

// Makes one job of the script, with the flags in the #BERTH and #SBATCH lines before its first
// command. `command` is the script's name followed by its arguments.
Result<JobDrafts> ReadScript(std::string script, std::span<const std::string> command);

}  // namespace berth
