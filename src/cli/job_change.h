#pragma once

#include <string>

#include "cli/command.h"

namespace berth::cli {

// A command that changes the selected jobs. On a terminal, a selection without ids is confirmed
// first.
class JobChangeCommand : public ClientCommand {
 public:
  Options options() final;
  Result<int> Run(const Flags& flags) final;

 protected:
  struct Words {
    std::string_view question;  // "Cancel"
    std::string_view done;      // "cancelled"
    std::string_view which;     // "queued or active"
  };

  explicit JobChangeCommand(Words words) : words_(words) {}

  virtual Options OwnOptions() = 0;
  virtual Status Check(const Flags& /*flags*/) const { return Ok(); }
  // Makes the call, and returns how many jobs it changed or would change.
  virtual Result<int64_t> Change(Client& client, bool dry_run) = 0;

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
