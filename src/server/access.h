#pragma once

#include <string>
#include <string_view>

#include "base/files.h"
#include "net/http_server.h"
#include "net/rpc.h"

namespace berth {

// Who may call, decided in one place for every listener. Thread-safe.
class Access {
 public:
  // Writes a new administrator's token if the file is missing. The administrator is this process's
  // account; with `open_to_all`, so is every caller.
  static Result<Access> Load(const Path& token_file, bool open_to_all);

  // The token comes as Bearer, or as the password of Basic with any name.
  Result<Caller> Authenticate(std::string_view authorization) const;

  // Also refuses what a web page of another site could have sent.
  Result<Caller> Admit(const HttpRequest& request, bool is_public) const;

 private:
  Status CheckOrigin(const HttpRequest& request) const;

  std::string token_;
  Caller administrator_;
  bool open_to_all_ = false;
};

}  // namespace berth
