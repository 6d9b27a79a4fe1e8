#include "api/mesos/master/task_spec.h"

#include <array>

#include "base/limits.h"
#include "base/strings.h"
#include "model/jobs/placeholders.h"

namespace berth::mesos {
namespace {

constexpr int64_t kDefaultGraceMs = 3000;
// Mesos allows a task this much beyond what it asks for, on account of its executor.
constexpr int64_t kExecutorMemory = 32 * kMiB;

// Does the work of the Mesos fetcher. It takes three arguments for each URI: the source, the file
// to write, and "run", "unpack" or "keep". It runs as an init process of the job, so it has the
// job's account, limits and output, and stops when the job does.
constexpr const char* kFetchScript = R"(#!/bin/sh
set -e
while [ $# -gt 0 ]; do
  uri=$1 file=./$2 treatment=$3
  shift 3
  mkdir -p "${file%/*}"
  case $uri in
    /*) cp "$uri" "$file" ;;
    *) curl --fail --silent --show-error --location --globoff --output "$file" --url "$uri" ;;
  esac
  case $treatment:$file in
    run:*) chmod +x "$file" ;;
    unpack:*.tar | unpack:*.tar.[gx]z | unpack:*.t[gx]z | unpack:*.tar.bz2 | unpack:*.tbz2)
      tar --no-same-owner -xf "$file" ;;
    unpack:*.zip) unzip -qo "$file" ;;
    unpack:*.gz) gzip -dkf "$file" ;;
  esac
done
)";

Status AddUri(const wire::CommandInfo::URI& uri, v1::Process& fetch) {
  std::string_view source = uri.value();
  for (const std::string_view prefix : {"file://localhost/", "file:///"}) {
    if (source.starts_with(prefix)) source.remove_prefix(prefix.size() - 1);
  }
  const bool is_local = source.starts_with('/');
  constexpr std::array<std::string_view, 4> kSchemes = {"http://", "https://", "ftp://", "ftps://"};
  if (!is_local &&
      std::ranges::none_of(kSchemes, [&](auto scheme) { return source.starts_with(scheme); }))
    return Invalid("{} is neither an absolute path nor a file, http, https, ftp or ftps URI",
                   Quoted(source));
  const std::string_view path = is_local ? source : source.substr(0, source.find_first_of("?#"));
  const std::string_view file =
      uri.has_output_file() ? uri.output_file() : path.substr(path.rfind('/') + 1);
  if (file.empty() || file.starts_with('/') || std::ranges::count(Split(file, '/'), "..") > 0)
    return Invalid("{} needs an output_file that is inside the sandbox", Quoted(source));
  fetch.add_command(EscapePlaceholders(std::string(source)));
  fetch.add_command(EscapePlaceholders(std::string(file)));
  fetch.add_command(uri.executable() ? "run" : uri.extract() ? "unpack" : "keep");
  return Ok();
}

// Fills in the main process, and the fetch process if there are URIs. With `shell: false` the two
// containerizers differ. Mesos's own runs the program `value` with `arguments` as its whole argv,
// including argv[0]. Docker's passes `value` and all `arguments` to the image's entrypoint.
Status ReadCommand(const wire::CommandInfo& command, bool is_docker, v1::JobSpec& spec) {
  if (command.value().empty() && (command.shell() || spec.main(0).image().empty()))
    return Invalid("value: there is nothing to run");
  v1::Process& process = *spec.mutable_main(0);
  std::span<const std::string* const> arguments(command.arguments().data(),
                                                command.arguments_size());
  if (command.shell()) {
    process.add_command("/bin/sh");
    process.add_command("-c");
    arguments = {};
  } else if (is_docker || command.value().empty()) {
    process.set_after_entrypoint(!command.value().empty() || !arguments.empty());
  } else if (!arguments.empty()) {
    process.set_argument_zero(*arguments.front());
    arguments = arguments.subspan(1);
  }
  if (!command.value().empty()) process.add_command(EscapePlaceholders(command.value()));
  for (const std::string* word : arguments) process.add_command(EscapePlaceholders(*word));

  for (const wire::Environment::Variable& variable : command.environment().variables()) {
    if (variable.has_secret())
      return Invalid("environment: berth has no secrets, as for {}", Quoted(variable.name()));
    if (variable.name().find('=') != std::string::npos || !variable.has_value())
      return Invalid("environment: {} needs a value, and a name without '='",
                     Quoted(variable.name()));
    process.add_env(EscapePlaceholders(variable.name() + "=" + variable.value()));
  }
  if (command.uris().empty()) return Ok();
  v1::Process& fetch = *spec.add_init();
  fetch.set_name(kFetchProcess);
  fetch.set_script(kFetchScript);
  fetch.add_command(kFetchProcess);
  for (const wire::CommandInfo::URI& uri : command.uris())
    RETURN_IF_ERROR(Within("uris", AddUri(uri, fetch)));
  return Ok();
}

// Returns the Docker image, which may be empty. Refuses the container settings that berth lacks.
Result<std::string> ImageOf(const wire::ContainerInfo& container) {
  const wire::ContainerInfo::DockerInfo& docker = container.docker();
  const std::pair<const char*, bool> lacking[] = {
      {"volumes", !container.volumes().empty()},
      {"hostname", container.has_hostname()},
      {"network_infos", !container.network_infos().empty()},
      {"linux_info", container.has_linux_info()},
      {"rlimit_info", container.has_rlimit_info()},
      {"tty_info", container.has_tty_info()},
      {"appc", container.mesos().image().has_appc()},
      {"a network other than HOST", docker.network() != wire::ContainerInfo::DockerInfo::HOST},
      {"port_mappings", !docker.port_mappings().empty()},
      {"privileged", docker.privileged()},
      {"parameters", !docker.parameters().empty()}};
  for (const auto& [field, is_set] : lacking) {
    if (is_set) return Invalid("berth does not support {}", field);
  }
  return container.has_docker() ? docker.image() : container.mesos().image().docker().name();
}

// Returns the task's memory limit in bytes, or 0 for none. A limit on `cpus` is validated but has
// no effect, because berth treats CPUs as a weight and never as a ceiling.
Result<int64_t> MemoryLimitOf(const wire::TaskInfo& task, int64_t memory_bytes) {
  int64_t limit =
      memory_bytes > 0 ? std::min(memory_bytes + kExecutorMemory, limits::kQuantity) : 0;
  for (const auto& [name, scalar] : task.limits()) {
    double asked = 0;
    for (const wire::Resource& resource : task.resources())
      asked += resource.name() == name ? resource.scalar().value() : 0;
    if (name != "cpus" && name != "mem")
      return Invalid("only cpus and mem can have one, not {}", Quoted(name));
    if (!(scalar.value() >= asked))
      return Invalid("{} is less than the {} of {} that the task asks for", scalar.value(), asked,
                     name);
    const double bytes = scalar.value() * kMiB + kExecutorMemory;
    if (name == "mem") limit = bytes < limits::kQuantity ? static_cast<int64_t>(bytes) : 0;
  }
  return limit;
}

}  // namespace

int64_t MillisOf(const wire::DurationInfo& duration) {
  if (duration.nanoseconds() <= 0) return 0;
  return std::min((duration.nanoseconds() - 1) / 1'000'000 + 1, limits::kDurationMs);
}

Result<v1::JobSpec> SpecOf(const wire::TaskInfo& task, const std::string& framework_id,
                           int64_t memory_bytes) {
  if (task.has_executor())
    return Invalid("executor: berth runs no custom executors; give the task a command");
  if (!task.has_command()) return Invalid("command: a task needs one");
  if (task.has_health_check() || task.has_check())
    return Invalid("{}: berth runs no checks", task.has_check() ? "check" : "health_check");
  const wire::KillPolicy& policy = task.kill_policy();
  if (policy.grace_period().nanoseconds() < 0)
    return Invalid("kill_policy: the grace period is negative");
  if (task.max_completion_time().nanoseconds() < 0)
    return Invalid("max_completion_time: it is negative");

  v1::JobSpec spec;
  const std::string& id = task.task_id().value();
  spec.set_name(task.name().empty() ? id : task.name());
  spec.set_job_set(framework_id);
  for (const wire::Labels::Label& label : task.labels().labels())
    (*spec.mutable_labels())[label.key()] = label.value();
  (*spec.mutable_labels())["mesos/task-id"] = id;
  spec.set_no_requeue(true);
  spec.set_retries(0);
  spec.set_sandbox(true);
  spec.set_has_placeholders(true);
  spec.set_grace_ms(policy.has_grace_period() ? MillisOf(policy.grace_period()) : kDefaultGraceMs);
  if (task.has_max_completion_time())
    spec.set_time_limit_ms(std::max<int64_t>(MillisOf(task.max_completion_time()), 1));
  const Result<int64_t> limit = MemoryLimitOf(task, memory_bytes);
  RETURN_IF_ERROR(Within("limits", limit.status()));
  spec.set_memory_limit_bytes(*limit);

  v1::Process& process = *spec.add_main();
  const Result<std::string> image = ImageOf(task.container());
  RETURN_IF_ERROR(Within("container", image.status()));
  process.set_image(*image);
  process.add_env(fmt::format("MESOS_SANDBOX={}", kDirectoryPlaceholder));
  process.add_env(fmt::format("MESOS_DIRECTORY={}", kDirectoryPlaceholder));
  process.add_env(fmt::format("MESOS_FRAMEWORK_ID={}", kJobSetPlaceholder));
  process.add_env("MESOS_EXECUTOR_ID=" + EscapePlaceholders(id));
  process.add_env("MESOS_SLAVE_ID=" + task.agent_id().value());
  RETURN_IF_ERROR(
      Within("command", ReadCommand(task.command(), task.container().has_docker(), spec)));
  return spec;
}

}  // namespace berth::mesos
