#include "jobfile/sbatch.h"

#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <algorithm>
#include <filesystem>

#include "base/os/system.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "jobfile/notify_options.h"
#include "jobfile/start_options.h"
#include "model/jobs/requirements.h"
#include "model/validation/names.h"

namespace berth {
namespace {

// Slurm's sizes default to mebibytes, and their suffixes may be in lower case.
std::string ConvertSize(std::string_view text) {
  return Upper(text) + (ParseInteger<uint64_t>(text) ? "M" : "");
}

// Converts Slurm's MIN, MIN:SEC, HOUR:MIN:SEC, DAY-HOUR, DAY-HOUR:MIN or DAY-HOUR:MIN:SEC to a form
// that has hours, minutes and seconds.
std::string ConvertTime(std::string_view text) {
  if (Lower(text) == "unlimited" || Lower(text) == "infinite") return "0";
  const auto colons = std::ranges::count(text, ':');
  if (colons >= 2) return std::string(text);
  const bool has_days = text.find('-') != std::string_view::npos;
  return fmt::format("{}{}{}{}", has_days ? "" : "0:", text, colons == 0 ? ":0" : "",
                     has_days ? ":0" : "");
}

Status OnlyOne(std::string_view text) {
  return text == "1" || text == "1-1"
             ? Ok()
             : Invalid(
                   "only 1 is supported; for a copy of the script on each of N nodes, use "
                   "#BERTH --gang N --spread");
}

// Expands a Slurm host list: "gpu[01-03,7],login" becomes "gpu01,gpu02,gpu03,gpu7,login".
Result<std::string> ExpandHosts(std::string_view text) {
  static const RE2 host(R"(([\w.-]*)(?:\[([\d,-]+)\])?([\w.-]*)(?:,|$))");
  std::vector<std::string> names;
  std::string prefix;
  std::string ranges;
  std::string suffix;
  for (re2::StringPiece rest(text.data(), text.size()); !rest.empty();) {
    if (!RE2::Consume(&rest, host, &prefix, &ranges, &suffix))
      return Invalid("{} is not a list of nodes, such as gpu[01-04],login", Quoted(text));
    if (ranges.empty()) {
      names.push_back(prefix + suffix);
      continue;
    }
    for (const std::string_view range : Split(ranges, ',')) {
      const auto [from, to] = SplitOnce(range, '-');
      const auto first = ParseInteger<uint32_t>(from);
      const auto last = ParseInteger<uint32_t>(to.value_or(from));
      if (!first || !last || *first > *last)
        return Invalid("{} is not a range from low to high, such as 1-5", Quoted(range));
      for (int64_t at = *first; at <= *last; ++at) {
        names.push_back(fmt::format("{}{:0{}}{}", prefix, at, from.size(), suffix));
        RETURN_IF_ERROR(CheckCount("nodes", names.size()));
      }
    }
  }
  return fmt::to_string(fmt::join(names, ","));
}

// Converts "[B:]SIGNAL[@SECONDS]". "B:" is dropped, because berth always signals only the script.
std::string ConvertSignal(std::string_view text) {
  text.remove_prefix(text.find(':') + 1);
  return fmt::format("{}{}", text, text.find('@') != std::string_view::npos ? "s" : "");
}

}  // namespace

SbatchOptions::SbatchOptions(JobDraft& draft, std::vector<std::string>& ignored)
    : draft_(draft), job_options_(JobOptions(draft)) {
  const auto same = [this](std::string_view name) {
    return [this, name](std::string_view text) { return Set(name, text); };
  };
  const auto size = [](std::string_view text) { return ParseBytes(ConvertSize(text)); };
  const auto path = [this](std::string_view name) {
    return [this, name](std::string_view text) {
      return Set(name, absl::StrReplaceAll(std::string(text), {{"%%", "%%"}, {"%J", "%j"}}));
    };
  };
  const auto hosts = [this](const char* test) {
    return [this, test](std::string_view text) {
      ASSIGN_OR_RETURN(const std::string names, ExpandHosts(text));
      return Set("select", fmt::format("{}{}{}", kNodeLabel, test, names));
    };
  };
  const auto ignore = [&ignored](std::string_view name) {
    return [&ignored, name](std::string_view /*text*/) {
      ignored.push_back(fmt::format("--{}", name));
      return Ok();
    };
  };
  const auto tasks = [this](std::string_view text) { return SetTasks(text, tasks_); };
  options_ = {
      {"job-name", "NAME", "", same("name"), "-J"},
      {"cpus-per-task", "N", "", [this](auto text) { return SetTasks(text, cpus_per_task_); },
       "-c"},
      {"array", "RANGE", "", same("array"), "-a"},
      {"chdir", "DIR", "", same("chdir"), "-D"},
      {"no-requeue", "", "", same("no-requeue")},
      {"exclusive", "[KIND]", "",
       [this](std::string_view text) {
         if (text != "true")
           return Invalid("only a whole node for one job is supported; leave out ={}", text);
         return Set("exclusive", text);
       }},
      {"requeue", "", "", [this](auto /*text*/) { return Set("no-requeue", "false"); }},
      {"mem", "SIZE", "",
       [this](std::string_view text) {
         if (text == "0" && draft_.spec.exclusive()) return Ok();
         if (text == "0")
           return Invalid(
               "all of a node's memory cannot be asked for; name a size, or put --exclusive first");
         return Set("memory", ConvertSize(text));
       }},
      {"mem-per-cpu", "SIZE", "",
       Parsed(size,
              [this](int64_t bytes) {
                draft_.memory_per_cpu = bytes;
                SetVariable("SLURM_MEM_PER_CPU", std::to_string(bytes / kMiB));
              })},
      {"time", "TIME", "", [this](auto text) { return Set("time", ConvertTime(text)); }, "-t"},
      {"hold", "", "", same("hold"), "-H"},
      {"begin", "TIME", "", [this](auto text) { return Set("begin", ConvertSlurmBegin(text)); },
       "-b"},
      {"comment", "TEXT", "",
       [this](auto text) { return Set("label", fmt::format("comment={}", text)); }},
      {"export", "ALL|NONE", "", [this](auto text) { return SetExport(text); }},
      {"output", "PATTERN", "", path("output"), "-o"},
      {"error", "PATTERN", "", path("error"), "-e"},
      {"dependency", "TYPE:ID", "", [this](auto text) { return SetDependencies(text); }, "-d"},
      {"kill-on-invalid-dep", "yes", "",
       [](std::string_view text) {
         return text == "yes" ? Ok() : Invalid("only yes is supported");
       }},
      {"signal", "SIGNAL", "", [this](auto text) { return Set("signal", ConvertSignal(text)); }},
      {"account", "NAME", "",
       [this](std::string_view text) {
         SetVariable("SLURM_JOB_ACCOUNT", text);
         return Set("label", fmt::format("account={}", text));
       },
       "-A"},
      {"constraint", "FEATURE", "",
       [this](std::string_view text) {
         if (text.find_first_of("|*[(") != std::string_view::npos)
           return Invalid("only features joined by & are supported; use #BERTH --select");
         for (const std::string_view feature : Split(text, '&'))
           RETURN_IF_ERROR(Set("select", feature));
         return Ok();
       },
       "-C"},
      {"nodelist", "NODES", "", hosts("="), "-w"},
      {"exclude", "NODES", "", hosts("!="), "-x"},
      {"nice", "[N]", "",
       [this](std::string_view text) {
         ASSIGN_OR_RETURN(const int64_t nice, ParseIntegerBetween(text == "true" ? "100" : text,
                                                                  -INT32_MAX, INT32_MAX));
         return Set("priority", std::to_string(-nice));
       }},
      {"mail-type", "TYPE", "",
       [this, &ignored](auto text) { return ApplyMailType(text, draft_.spec, ignored); }},
      {"mail-user", "USER", "", ignore("mail-user")},
      {"hint", "HINT", "", ignore("hint")},
      {"partition", "POOL", "", same("pool"), "-p"},
      {"reservation", "NAME", "", same("reservation")},
      {"qos", "CLASS", "", same("class"), "-q"},
      {"gpus", "[MODEL:]N", "", same("gpus"), "-G"},
      {"gpus-per-node", "[MODEL:]N", "", same("gpus")},
      {"gres", "gpu[:MODEL][:N]", "",
       [this](std::string_view text) {
         const auto [kind, rest] = SplitOnce(text, ':');
         if (kind != "gpu") return Invalid("only gpu is supported; use #BERTH --resource");
         const std::string_view gpus = rest.value_or("1");
         const bool counted = ParseInteger<uint32_t>(gpus.substr(gpus.rfind(':') + 1)).has_value();
         return Set("gpus", fmt::format("{}{}", gpus, counted ? "" : ":1"));
       }},
      {"nodes", "1", "", OnlyOne, "-N"},
      {"ntasks", "N", "", tasks, "-n"},
      {"ntasks-per-node", "N", "",
       [this](auto text) {
         SetVariable("SLURM_NTASKS_PER_NODE", text);
         return SetTasks(text, tasks_per_node_);
       }},
  };
}

Status SbatchOptions::Set(std::string_view name, std::string_view value) const {
  return std::ranges::find(job_options_, name, &Option::name)->set(value);
}

void SbatchOptions::SetVariable(std::string_view name, std::string_view value) const {
  draft_.spec.mutable_main(0)->add_env(fmt::format("{}={}", name, value));
}

// All tasks run on one node, so the task counts only decide how many CPUs the job asks for.
Status SbatchOptions::SetTasks(std::string_view text, int64_t& count) {
  ASSIGN_OR_RETURN(count, ParseIntegerBetween(text, 1, 1'000'000));
  if (tasks_per_node_ > 0 && tasks_ > tasks_per_node_)
    return Invalid("{} tasks need several nodes; use #BERTH --gang N --spread", tasks_);
  return Set("cpus", std::to_string(tasks() * std::max<int64_t>(cpus_per_task_, 1)));
}

Status SbatchOptions::SetExport(std::string_view text) const {
  const std::vector<std::string_view> parts = Split(text, ',');
  RETURN_IF_ERROR(Set("clean-env", Upper(parts[0]) == "ALL" ? "false" : "true"));
  for (const std::string_view part : parts) {
    if (Upper(part) != "ALL" && Upper(part) != "NONE") RETURN_IF_ERROR(Set("env", part));
  }
  return Ok();
}

Status SbatchOptions::SetDependencies(std::string_view text) const {
  static const std::map<std::string_view, std::string_view> flags = {
      {"afterok", "after"},
      {"afterany", "after-any"},
      {"afternotok", "after-failure"},
      {"aftercorr", "after-each"}};
  for (const std::string_view one : Split(text, ',')) {
    const auto [type, ids] = SplitOnce(one, ':');
    const auto flag = flags.find(ids ? type : "afterany");
    for (const std::string_view id : Split(ids.value_or(type), ':')) {
      if (flag == flags.end() || !ParseJobId(id).ok()) {
        return Invalid("{} is not afterok, afterany, afternotok or aftercorr with job ids",
                       Quoted(one));
      }
      RETURN_IF_ERROR(Set(flag->second, id));
    }
  }
  return Ok();
}

Status SbatchOptions::CheckVariables(const std::string& code) const {
  static const RE2 variable(R"(\$\{?(SLURM\w+)(:?[-+=])?)");
  static const RE2 always_set(
      "SLURM_(JOB_?ID|JOB_(NAME|USER|PARTITION|NODELIST|NUM_NODES|CPUS_PER_NODE)|NODELIST|"
      "NNODES|PROCID|LOCALID|NODEID|[CG]PUS_ON_NODE|MEM_PER_NODE|RESTART_COUNT|SUBMIT_(DIR|HOST)|"
      "NTASKS|NPROCS|CPUS_PER_TASK|ARRAY_(JOB_ID|TASK_(ID|COUNT|MIN|MAX|STEP)))");
  static const RE2 id_as_number(R"((\(\([^)]*|\bexpr\s.*)\bSLURM_JOB_?ID\b)");
  const v1::Process& process = draft_.spec.main(0);
  std::string name;
  std::string fallback;
  for (re2::StringPiece rest(code); RE2::FindAndConsume(&rest, variable, &name, &fallback);) {
    const auto sets_it = [&](const std::string& own) { return own.starts_with(name + "="); };
    if (fallback.empty() && !RE2::FullMatch(name, always_set) &&
        std::ranges::none_of(process.env(), sets_it) && !assigned_.contains(name))
      return Invalid("berth does not set {}; give it a default, as in ${{{}:-...}}", name, name);
  }
  if ((draft_.spec.has_gang() || !draft_.spec.array().empty()) &&
      RE2::PartialMatch(code, id_as_number))
    return Invalid("SLURM_JOB_ID of a member is no number here, but like 4812_17");
  return Ok();
}

Status SbatchOptions::CheckCommand(std::string_view line) {
  // A heuristic that sees one line at a time. `inert` removes comments and single-quoted text
  // before variables are checked. `text` then removes double-quoted text before the search for
  // srun.
  static const RE2 inert(R"(("[^"]*")|'[^']*'|\s#.*)");
  static const RE2 text(R"("[^"(`]*")");
  static const RE2 assignment(R"(\b(SLURM\w+)=)");
  static const RE2 any_srun(R"((?:^|[\s;&|(`])srun(?:\s+(\S*)|$))");
  static const RE2 plain_srun(
      R"((^|[;&|(`])\s*((if|elif|while|until|then|do|else|time|!|\{|\w+=\S*)\s+)*srun\s)");
  std::string code(line);
  RE2::GlobalReplace(&code, inert, R"(\1)");
  std::string word;
  for (re2::StringPiece rest(code); RE2::FindAndConsume(&rest, assignment, &word);)
    assigned_.insert(word);
  RETURN_IF_ERROR(CheckVariables(code));

  RE2::GlobalReplace(&code, text, "text");
  if (std::exchange(srun_continues_, false)) code.insert(0, "srun ");
  if (!RE2::PartialMatch(code, any_srun, &word)) return Ok();
  has_srun_ = true;
  srun_continues_ = word == "\\";
  if (word.starts_with('-'))
    return Invalid("srun only runs its command here, and takes no flags; leave it out");
  if (tasks() > 1)
    return Invalid("srun cannot start {} tasks here; use mpirun, or #BERTH --gang", tasks());
  const std::string_view script = draft_.spec.main(0).script();
  if (SplitOnce(script, '\n').before.find("bash") == std::string_view::npos ||
      !RE2::PartialMatch(code, plain_srun))
    return Invalid(
        "srun is only a function of bash here, which nothing else can call; leave it out");
  return Ok();
}

void SbatchOptions::Finish() {
  draft_.spec.set_slurm_variables(true);
  std::error_code ignored;
  SetVariable("SLURM_SUBMIT_DIR", ToValidUtf8(std::filesystem::current_path(ignored).string()));
  SetVariable("SLURM_SUBMIT_HOST", HostName());
  // With a single task these variables are set at launch, from the job's gang size and CPUs, which
  // flags on the command line can still change.
  if (tasks() > 1) {
    for (const char* name : {"SLURM_NTASKS", "SLURM_NPROCS"})
      SetVariable(name, std::to_string(tasks()));
    SetVariable("SLURM_CPUS_PER_TASK", std::to_string(std::max<int64_t>(cpus_per_task_, 1)));
  }
  if (has_srun_) SetVariable("BASH_FUNC_srun%%", R"(() { command "$@"; })");
}

}  // namespace berth
