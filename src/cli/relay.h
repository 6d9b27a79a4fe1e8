// The caller's side of a job's input: stdin, signals and the size of the terminal.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "cli/stop_signal.h"
#include "client/client.h"

namespace berth::cli {

// False if it is closed or /dev/null.
bool HasInput();
v1::TerminalSize OwnTerminalSize();
// Undoes the raw mode of a Relay, for good. Call it before leaving the process in a hurry.
void RestoreTerminal();

// Its threads may block on stdin, so they end with the process.
class Relay {
 public:
  struct Target {
    std::string id;
    std::string session;  // Empty for the job itself, whose further runs get the input anew.
    uint32_t run = 0;     // Of a session.
    bool takes_input = false;
    bool has_terminal = false;  // Keys go to it as they are, once it runs.
  };

  // It takes these signals. Make it before any thread starts.
  explicit Relay(std::vector<int> signals);
  Relay(const Relay&) = delete;
  Relay& operator=(const Relay&) = delete;
  ~Relay() { RestoreTerminal(); }

  void Start(const Endpoint& server, const Target& target);

 private:
  std::shared_ptr<StopSignal> signals_;
};

}  // namespace berth::cli
