#pragma once

#include <memory>
#include <string_view>

#include "base/options.h"
#include "client/client.h"

namespace berth::cli {

inline constexpr int kFailure = 1;
inline constexpr int kMisuse = 2;
// For the commands that exit with the code of another program.
inline constexpr int kBerthFailed = 125;

// An error in how a command was called, which exits with kMisuse.
Status Misuse(std::string_view message);
Status AsMisuse(const Status& status);
bool IsMisuse(const Status& status);

class Command {
 public:
  struct Manual {
    std::string_view usage;  // One line for each form, without "berth ".
    std::string_view about;
    std::string_view examples;
    Operands operands = Operands::kAnywhere;
    int failure_code = kFailure;
  };

  Command() = default;
  Command(const Command&) = delete;
  Command& operator=(const Command&) = delete;
  virtual ~Command() = default;

  virtual Manual manual() const = 0;
  // They set members of the command.
  virtual Options options() = 0;
  // The flags have been applied. Returns the exit code.
  virtual Result<int> Run(const Flags& flags) = 0;
};

Status ExpectNoOperands(const Flags& flags);

// A command that calls a server.
class ClientCommand : public Command {
 protected:
  // Commands that select jobs have a --state of their own, so they leave the folder's out.
  Options ServerOptions(bool with_state_folder = true);
  Option JsonOption(std::string_view help = "Prints JSON.") {
    return {"json", "", help, Store(json_)};
  }

  Result<Client> Connect() const;
  // For a call that is about one process, and so cannot go to whichever server leads.
  Result<Client> ConnectToOne() const;

  bool json() const { return json_; }
  // Prints the message if --json was given, and says whether it did.
  bool PrintedAsJson(const google::protobuf::Message& message) const;

 private:
  Endpoint::Flags server_;
  bool json_ = false;
};

// Like Client::Persist, and tells the user of each outage.
Status Persist(Client& client, const std::function<Status()>& attempt);

// "in force: grant; after a restart: listen".
std::string DescribeReload(const v1::ReloadResponse& response);

struct CommandEntry {
  std::string_view name;
  std::string_view summary;
  std::unique_ptr<Command> (*make)();
};

std::span<const CommandEntry> AllCommands();

// Prints what the last of these words, which follow "berth", could become.
void Complete(std::span<const std::string> words);

// The man page, in roff.
void PrintManPage();

std::unique_ptr<Command> MakeAgent();
std::unique_ptr<Command> MakeBackup();
std::unique_ptr<Command> MakeBench();
std::unique_ptr<Command> MakeCancel();
std::unique_ptr<Command> MakeCompletion();
std::unique_ptr<Command> MakeConfig();
std::unique_ptr<Command> MakeCordon();
std::unique_ptr<Command> MakeDrain();
std::unique_ptr<Command> MakeExec();
std::unique_ptr<Command> MakeExecutors();
std::unique_ptr<Command> MakeJobs();
std::unique_ptr<Command> MakeLogin();
std::unique_ptr<Command> MakeLogs();
std::unique_ptr<Command> MakeMigrate();
std::unique_ptr<Command> MakeNodes();
std::unique_ptr<Command> MakePreempt();
std::unique_ptr<Command> MakeQueue();
std::unique_ptr<Command> MakeReload();
std::unique_ptr<Command> MakeReport();
std::unique_ptr<Command> MakeReprioritize();
std::unique_ptr<Command> MakeRestore();
std::unique_ptr<Command> MakeRetry();
std::unique_ptr<Command> MakeRun();
std::unique_ptr<Command> MakeServe();
std::unique_ptr<Command> MakeShow();
std::unique_ptr<Command> MakeSimulate();
std::unique_ptr<Command> MakeStatus();
std::unique_ptr<Command> MakeStop();
std::unique_ptr<Command> MakeSubmit();
std::unique_ptr<Command> MakeToken();
std::unique_ptr<Command> MakeUi();
std::unique_ptr<Command> MakeUncordon();
std::unique_ptr<Command> MakeUpdate();
std::unique_ptr<Command> MakeUsage();
std::unique_ptr<Command> MakeWait();
std::unique_ptr<Command> MakeWatch();
std::unique_ptr<Command> MakeWhy();

}  // namespace berth::cli
