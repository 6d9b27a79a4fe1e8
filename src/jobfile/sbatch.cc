#include "jobfile/sbatch.h"

#include <algorithm>

#include "base/quantity.h"
#include "base/text.h"

namespace berth {
namespace {

// Slurm's sizes are in mebibytes unless they say otherwise, and in either case.
std::string ConvertSize(std::string_view text) {
  return Upper(text) + (ParseInteger<uint64_t>(text) ? "M" : "");
}

// MIN, MIN:SEC, HOUR:MIN:SEC, DAY-HOUR, DAY-HOUR:MIN or DAY-HOUR:MIN:SEC.
std::string ConvertTime(std::string_view text) {
  if (Lower(text) == "unlimited" || Lower(text) == "infinite") return "0";
  const auto colons = std::ranges::count(text, ':');
  if (colons >= 2) return std::string(text);
  const bool has_days = text.find('-') != std::string_view::npos;
  return fmt::format("{}{}{}{}", has_days ? "" : "0:", text, colons == 0 ? ":0" : "",
                     has_days ? ":0" : "");
}

Status OnlyOne(std::string_view text) {
  return text == "1" ? Ok()
                     : Invalid(
                           "only 1 is supported; for a copy of the script on each of N nodes, use "
                           "#BERTH --gang N --spread");
}

}  // namespace

SbatchOptions::SbatchOptions(Draft& draft) : own_(JobOptions(draft)) {
  const auto same = [this](std::string_view name) {
    return [this, name](std::string_view text) { return Set(name, text); };
  };
  const auto size = [](std::string_view text) { return ParseBytes(ConvertSize(text)); };
  options_ = {
      {"job-name", "NAME", "", same("name"), "-J"},
      {"cpus-per-task", "N", "", same("cpus"), "-c"},
      {"array", "RANGE", "", same("array"), "-a"},
      {"chdir", "DIR", "", same("chdir"), "-D"},
      {"no-requeue", "", "", same("no-requeue")},
      {"requeue", "", "", [this](auto /*text*/) { return Set("no-requeue", "false"); }},
      {"mem", "SIZE", "", [this](auto text) { return Set("memory", ConvertSize(text)); }},
      {"mem-per-cpu", "SIZE", "", Store(draft.memory_per_cpu, size)},
      {"time", "TIME", "", [this](auto text) { return Set("time", ConvertTime(text)); }, "-t"},
      {"comment", "TEXT", "",
       [this](auto text) { return Set("label", fmt::format("comment={}", text)); }},
      {"export", "ALL|NONE", "",
       [this](std::string_view text) {
         if (text != "ALL" && text != "NONE")
           return Invalid("only ALL and NONE are supported; use #BERTH --env");
         return Set("clean-env", text == "NONE" ? "true" : "false");
       }},
      {"partition", "POOL", "", same("pool"), "-p"},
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
      {"ntasks", "1", "", OnlyOne, "-n"},
      {"ntasks-per-node", "1", "", OnlyOne},
  };
}

Status SbatchOptions::Set(std::string_view name, std::string_view value) const {
  return std::ranges::find(own_, name, &Option::name)->set(value);
}

}  // namespace berth
