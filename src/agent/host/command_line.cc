#include "agent/host/command_line.h"

#include <absl/container/flat_hash_map.h>

#include "agent/host/enclosure.h"
#include "base/quantity.h"
#include "base/text.h"
#include "model/agent_protocol.h"
#include "model/placeholders.h"

namespace berth {
namespace {

constexpr std::string_view kDefaultPath =
    "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

// The first value that a variable is given stands.
class EnvironmentBuilder {
 public:
  // `name` must outlive the builder.
  void Add(std::string_view name, std::string_view value) {
    if (!starts_.try_emplace(name, packed_.size() + name.size() + 1).second) return;
    packed_.append(name).append(1, '=').append(value).push_back('\0');
  }
  void Add(std::string_view variable) {
    const auto [name, value] = SplitOnce(variable, '=');
    Add(name, value.value_or(""));
  }
  std::string_view ValueOf(std::string_view name) const {
    return packed_.c_str() + starts_.at(name);
  }
  std::string Take() { return std::move(packed_); }

 private:
  std::string packed_;
  absl::flat_hash_map<std::string_view, size_t, StringHash> starts_{128};
};

void AddOwnVariables(const agent::Launch& launch, EnvironmentBuilder& environment) {
  const RunId id = FromMessage(launch.id());
  environment.Add("BERTH_JOB_ID", ShortId(id.job, launch.is_array()));
  environment.Add(kUlidVariable, launch.ulid());
  environment.Add("BERTH_RUN", std::to_string(id.run));
  environment.Add("BERTH_QUEUE", launch.spec().queue());
  environment.Add("BERTH_JOB_SET", launch.spec().job_set());
  if (launch.is_array()) environment.Add("BERTH_ARRAY_INDEX", std::to_string(id.job.index));
  environment.Add("BERTH_CPUS", FormatCpus(launch.spec().resources().cpu_millis()));
  auto gpus = launch.gpus();
  for (const v1::Reserved& part : launch.spec().reserved()) gpus.MergeFrom(part.gpus());
  environment.Add("CUDA_VISIBLE_DEVICES", fmt::format("{}", fmt::join(gpus, ",")));
}

std::string Fill(const std::string& text, const agent::Launch& launch) {
  const v1::JobSpec& spec = launch.spec();
  return spec.has_placeholders() ? FillPlaceholders(text, {launch.ulid(), spec.queue(),
                                                           spec.job_set(), spec.directory()})
                                 : text;
}

// As the kernel reads it: a program, and the rest of the line as one argument.
std::vector<std::string> Interpreter(std::string_view script) {
  const std::string_view line = Trim(SplitOnce(script.substr(2), '\n').before);
  const size_t space = std::min(line.find_first_of(" \t"), line.size());
  std::vector<std::string> words = {std::string(line.substr(0, space))};
  if (space < line.size()) words.emplace_back(Trim(line.substr(space)));
  return words;
}

}  // namespace

CommandLine MakeCommandLine(const agent::Launch& launch, const v1::Process& process,
                            const Account& account, const std::string& script_file) {
  CommandLine line;
  line.directory = process.directory().empty() ? launch.spec().directory() : process.directory();
  line.directory_is_default = line.directory.empty();
  if (line.directory_is_default) line.directory = account.home;

  auto words = process.command().begin();
  if (!process.script().empty()) {
    line.arguments = Interpreter(process.script());
    line.arguments.push_back(script_file);
    ++words;
  }
  for (; words != process.command().end(); ++words) line.arguments.push_back(Fill(*words, launch));

  std::vector<std::string> variables;
  for (const std::string& variable : process.env()) variables.push_back(Fill(variable, launch));
  EnvironmentBuilder environment;
  for (auto variable = variables.rbegin(); variable != variables.rend(); ++variable) {
    environment.Add(*variable);
  }
  AddOwnVariables(launch, environment);
  environment.Add("PWD", line.directory);
  for (const auto variable : UnpackWords(launch.environment())) environment.Add(variable);
  const int64_t whole_cpus = (launch.spec().resources().cpu_millis() + 999) / 1000;
  environment.Add("OMP_NUM_THREADS", std::to_string(whole_cpus));
  environment.Add("PATH", kDefaultPath);
  environment.Add("HOME", account.home);
  environment.Add("USER", account.name);
  environment.Add("LOGNAME", account.name);

  const std::string& program = line.program = line.arguments.front();
  if (program.find('/') != std::string::npos) {
    line.candidates.push_back(program);
  } else {
    for (const std::string_view folder : Split(environment.ValueOf("PATH"), ':')) {
      line.candidates.push_back(fmt::format("{}/{}", folder.empty() ? "." : folder, program));
    }
  }
  if (process.has_argument_zero() && process.script().empty())
    line.arguments.front() = process.argument_zero();
  line.environment = environment.Take();
  return line;
}

}  // namespace berth
