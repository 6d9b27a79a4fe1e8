// The base of `cancel`, `hold`, `release`, `preempt`, `reprioritize` and `retry`.
#pragma once

#include <string>

#include "cli/command.h"

namespace berth::cli {

// A command that changes the selected jobs. If the selection has no ids and stdin is a terminal, it
// first counts the jobs with a dry run, and asks for confirmation.
class JobChangeCommand : public ClientCommand {
 public:
  Options options() final;
  Result<int> Run(const Flags& flags) final;

 protected:
  // The words for the prompt and the messages.
  struct Words {
    std::string_view question;  // "Cancel"
    std::string_view done;      // "cancelled"
    std::string_view which;     // "queued or active"
  };

  explicit JobChangeCommand(Words words) : words_(words) {}

  virtual Options OwnOptions() = 0;
  virtual Status Check(const Flags& /*flags*/) const { return Ok(); }
  // Calls the server, and returns how many jobs were changed, or with `dry_run` would be.
  virtual Result<int64_t> Change(Client& client, bool dry_run) = 0;

  // Sends `request` with the selection filled in. Prints the response if --json was given, except
  // for a dry run.
  template <class Request, class Response>
  Result<Response> Call(Client& client, Result<Response> (Client::*call)(const Request&),
                        Request request, bool dry_run) {
    *request.mutable_selection() = selection_;
    request.set_dry_run(dry_run);
    ASSIGN_OR_RETURN(Response response, (client.*call)(request));
    if (!dry_run) PrintedAsJson(response);
    return response;
  }

  template <class Request, class Response>
  Result<int64_t> Call(Client& client, Result<Response> (Client::*call)(const Request&),
                       const Request& request, bool dry_run, int64_t (Response::*count)() const) {
    ASSIGN_OR_RETURN(const Response response, Call(client, call, request, dry_run));
    return (response.*count)();
  }

 private:
  Status Confirm(Client& client);

  Words words_;
  v1::Selection selection_;
  bool yes_ = false;
  bool quiet_ = false;
};

}  // namespace berth::cli
