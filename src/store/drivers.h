// The entry points of the two database drivers. Other code goes through Location.
#pragma once

#include "store/database.h"

namespace berth {

Result<std::unique_ptr<Database>> OpenSqlite(const Path& file);
Result<std::unique_ptr<Database>> OpenPostgres(const std::string& url, const Location& location);

// Validates the URL, and returns it without user, password or options. An error quotes no part of
// the URL, which may contain a password.
Result<std::string> DescribePostgresUrl(const std::string& url);

}  // namespace berth
