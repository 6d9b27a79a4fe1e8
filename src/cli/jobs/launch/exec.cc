// `berth exec`.
#include <unistd.h>

#include "base/ids.h"
#include "base/os/system.h"
#include "cli/command.h"
#include "cli/jobs/launch/input_relay.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

class Exec final : public ClientCommand {
 public:
  Manual manual() const override {
    return {
        .usage = "exec [flags] ID [-- COMMAND [ARGUMENT...]]",
        .about =
            "Runs a command, or else a shell, inside a job that is running on a host: with its\n"
            "account, directory, variables, GPUs and limits. It exits with the command's code, or\n"
            "125 if berth itself failed. On a terminal the command gets one too.",
        .examples = "berth exec 4812\nberth exec 4812_3 -- nvidia-smi",
        .failure_code = kExitBerthFailed};
  }

  Options options() override {
    return Join({{{"no-pty", "", "Gives the command no terminal.", Store(no_terminal_)},
                  {"no-input", "", "Does not read stdin.", Store(no_input_)}},
                 ServerOptions()});
  }

  Result<int> Run(const Flags& flags) override {
    if (flags.operands.empty()) return UsageError("name a job");
    RETURN_IF_ERROR(AsUsageError(ParseJobId(flags.operands[0]).status()));
    InputRelay::Target target{
        .id = flags.operands[0], .session = RandomHex(16), .takes_input = !no_input_ && HasInput()};
    target.has_terminal = target.takes_input && !no_terminal_ && isatty(STDIN_FILENO) == 1 &&
                          isatty(STDOUT_FILENO) == 1;
    v1::TalkRequest request;
    request.set_id(target.id);
    request.set_session(target.session);
    request.set_end_of_input(!target.takes_input);
    v1::TalkRequest::Start& start = *request.mutable_start();
    for (const std::string& word : std::span(flags.operands).subspan(1))
      RETURN_IF_ERROR(AsUsageError(Store(*start.add_command())(word)));
    if (target.has_terminal) {
      start.set_with_terminal(true);
      start.add_env("TERM=" + GetEnv("TERM").value_or("dumb"));
      *request.mutable_terminal() = LocalTerminalSize();
    }

    std::signal(SIGPIPE, SIG_IGN);
    InputRelay relay({SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2});
    ASSIGN_OR_RETURN(Client client, Connect());
    client.set_time_limit(kExecCallTimeout);
    ASSIGN_OR_RETURN(const v1::TalkResponse started, client.Talk(request));
    if (started.run() == 0 || started.is_over())
      return Invalid("job {} {}", target.id,
                     started.is_over() ? "has ended" : "is not running yet");
    request.set_run(target.run = started.run());
    request.clear_start();
    request.clear_terminal();
    relay.Start(client.endpoint(), target);
    return Listen(client, request);
  }

 private:
  static constexpr Duration kExecCallTimeout = std::chrono::seconds(40);

  // Copies the command's output until it exits, and returns its exit code. If the output cannot be
  // written, the command is killed.
  static Result<int> Listen(Client& client, v1::TalkRequest& request) {
    for (v1::OutputPosition& position = *request.mutable_position();;) {
      Result<v1::TalkResponse> response;
      RETURN_IF_ERROR(RetryWhileDisconnected(
          client, [&] { return (response = client.Talk(request)).status(); }));
      if (!WriteAll(STDOUT_FILENO, response->stdout_data()) ||
          !WriteAll(STDERR_FILENO, response->stderr_data())) {
        const Result<int> outcome =
            errno == EPIPE ? Result<int>(128 + SIGPIPE) : SystemError("cannot pass the output on");
        request.clear_position();
        request.set_signal(SIGKILL);
        client.Talk(request).IgnoreError();
        return outcome;
      }
      if (response->has_exit_code()) return response->exit_code();
      if (response->is_over()) return Invalid("job {} has stopped running", request.id());
      position.set_stdout_offset(position.stdout_offset() + std::ssize(response->stdout_data()));
      position.set_stderr_offset(position.stderr_offset() + std::ssize(response->stderr_data()));
    }
  }

  bool no_terminal_ = false;
  bool no_input_ = false;
};

}  // namespace

std::unique_ptr<Command> MakeExec() { return std::make_unique<Exec>(); }

}  // namespace berth::cli
