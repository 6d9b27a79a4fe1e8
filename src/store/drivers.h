#pragma once

// For Location.

#include "store/database.h"

namespace berth {

Result<std::unique_ptr<Database>> OpenSqlite(const Path& file);
Result<std::unique_ptr<Database>> OpenPostgres(const std::string& url, const Location& location);

// Its host and database. An error repeats nothing of the URL.
Result<std::string> DescribePostgresUrl(const std::string& url);

}  // namespace berth
