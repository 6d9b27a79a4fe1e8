#pragma once

#include <string>

#include "server/server.h"

namespace berth {

// The files of the web UI, and the native API's OpenAPI description. They need no token.
void AddWebUi(Services& services);

// The address of the UI on this HTTP port. With a code from SignInCodes, it signs in.
std::string WebUiLink(const Address& http, bool is_secure, std::string_view code);

}  // namespace berth
