// The front end that serves the web UI.
#pragma once

#include <string>

#include "server/server.h"

namespace berth {

// Adds routes for the UI's files and for the native API's OpenAPI description. They need no token.
void AddWebUi(Services& services);

// The URL of the UI on this HTTP port. If `code`, from SignInCodes, is not empty, opening the link
// signs in.
std::string WebUiLink(const Address& http, bool is_secure, std::string_view code);

}  // namespace berth
