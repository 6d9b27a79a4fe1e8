#pragma once

#include <set>
#include <string>
#include <vector>

#include "base/options.h"
#include "berth/v1/types.pb.h"
#include "jobfile/sweep_file.h"
#include "model/arrays.h"

namespace berth {

// A job on its way to being submitted.
struct Draft {
  v1::JobSpec spec;
  bool clean_env = false;
  int64_t memory_per_cpu = 0;  // Used if the spec ends up without memory.
  // Read only once it is known which one counts, because it may be a pipe.
  SweepFile sweep;
  // The labels that have been given one value by the source that is being read: a script, a job of
  // a file, or the command line. A later source may replace that value, and this one may not.
  std::set<std::string> selected;
  bool gpus_name_model = false;  // The selector of a GPU model came with --gpus, and goes with it.
  // For messages: "FILE:LINE: FIELD" of the job and of its queue, or empty.
  std::string where;
  std::string queue_where;
};

struct Drafts {
  std::vector<Draft> jobs;
  std::vector<std::string> warnings;
};

// The job flags, which are also the directives of scripts and the keys of berth's job files. Those
// about processes apply to the processes that the draft has by then.
Options JobOptions(Draft& draft);

// "NAME=AMOUNT", for a named resource.
Status ParseNamedResource(std::string_view text, v1::Resources& resources);

// "KEY=VALUE".
Status ParseLabel(std::string_view text, google::protobuf::Map<std::string, std::string>& labels);

// Setters that pass a value on once it is valid, or once it is parsed.
Option::Setter Checked(Status (*validate)(std::string_view), std::function<void(std::string)> set);
template <class Parse, class Set>
Option::Setter Parsed(Parse parse, Set set) {
  return [=](std::string_view text) {
    ASSIGN_OR_RETURN(auto value, parse(text));
    set(std::move(value));
    return Ok();
  };
}

// A setter that parses a number above 0, and passes it to `set`.
Option::Setter Positive(Result<int64_t> (*parse)(std::string_view),
                        std::function<void(int64_t)> set);

Result<int64_t> ParseMillis(std::string_view text);
// A size in which a process can start.
Result<int64_t> ParseMemory(std::string_view text);

}  // namespace berth
