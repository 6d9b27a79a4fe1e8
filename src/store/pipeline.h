#pragma once

// libpq, for the PostgreSQL driver.

#include "base/text.h"
#include "store/database.h"

struct pg_conn;
struct pg_result;

namespace berth {

// What one statement gave.
class PgResult {
 public:
  explicit PgResult(pg_result* result = nullptr);

  int rows() const;
  int64_t changes() const;
  // Adds the size of the rows to `bytes`. False if `visit` has stopped it.
  bool ForEachRow(const VisitRow& visit, size_t* bytes = nullptr) const;

 private:
  std::unique_ptr<pg_result, void (*)(pg_result*)> result_;
};

// A connection on which statements are sent without waiting for each other. After any error it is
// of no more use. Errors are those of Database.
class Pipeline {
 public:
  // `location` must outlive it.
  static Result<std::unique_ptr<Pipeline>> Connect(const std::string& url,
                                                   const Location& location);
  ~Pipeline();

  // Of the process that serves it.
  int pid() const;
  size_t unanswered() const { return unanswered_; }

  Status Send(std::string_view sql, const SqlValues& values = {});
  // Waits for all that has been sent, and returns what the last statement gave.
  Result<PgResult> Finish();

 private:
  Pipeline(pg_conn* connection, const Location& location)
      : connection_(connection), location_(location) {}
  Status AwaitResult();
  Status Lost() const;
  Status FailureOf(const pg_result* result) const;

  pg_conn* connection_;
  const Location& location_;
  StringMap<std::string> prepared_;
  size_t unanswered_ = 0;
};

}  // namespace berth
