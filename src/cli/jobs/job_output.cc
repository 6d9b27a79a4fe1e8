#include "cli/jobs/job_output.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <thread>

#include "base/limits.h"
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "model/jobs/job.h"

namespace berth::cli {
namespace {

constexpr size_t kMaxLineBytes = 1 * kMiB;
constexpr size_t kMaxFollowers = 256;

class LineWriter {
 public:
  LineWriter(std::FILE* file, const std::string& prefix) : file_(file), prefix_(prefix) {}
  LineWriter(const LineWriter&) = delete;
  LineWriter& operator=(const LineWriter&) = delete;
  // Ends an unfinished line, so that the next member's output starts on a line of its own.
  ~LineWriter() {
    if (!unfinished_.empty()) Write("\n");
  }

  // With a prefix, only whole lines are written, because other members write to the same file.
  void Write(std::string_view data) {
    std::string lines;
    while (!prefix_.empty() && !data.empty()) {
      // A progress bar ends its lines with a carriage return alone.
      size_t end = data.find_first_of("\r\n");
      if (end != std::string_view::npos && data.substr(end).starts_with("\r\n")) ++end;
      const std::string_view piece = data.substr(0, end == std::string_view::npos ? end : end + 1);
      unfinished_ += piece;
      data.remove_prefix(piece.size());
      if (end != std::string_view::npos || unfinished_.size() >= kMaxLineBytes)
        lines.append(prefix_).append(std::exchange(unfinished_, {}));
    }
    if (!prefix_.empty()) data = lines;
    if (!data.empty()) std::fwrite(data.data(), 1, data.size(), file_);
    std::fflush(file_);
    // If SIGPIPE is blocked, it stays pending for this thread alone. Send it to the process, so
    // that the thread that waits for signals sees it.
    if (std::ferror(file_) != 0 && errno == EPIPE && !std::exchange(closed_, true))
      kill(getpid(), SIGPIPE);
  }

 private:
  std::FILE* file_;
  const std::string& prefix_;
  std::string unfinished_;
  bool closed_ = false;
};

}  // namespace

Result<int64_t> CopyOutput(Client& client, v1::LogsRequest request, const std::string& prefix) {
  LineWriter out(stdout, prefix);
  LineWriter err(stderr, prefix);
  int64_t missing = 0;
  const auto attempt = [&] {
    return client.Logs(v1::LogsRequest(request), [&](const v1::LogsResponse& response) {
      out.Write(response.stdout_data());
      err.Write(response.stderr_data());
      missing += response.missing_bytes();
      request.set_run(response.run());
      request.clear_tail_lines();
      *request.mutable_position() = response.position();
    });
  };
  RETURN_IF_ERROR(request.follow() ? RetryWhileDisconnected(client, attempt) : attempt());
  return missing;
}

Result<FollowedJob> FollowJob(Client& client, v1::LogsRequest request, const std::string& prefix) {
  request.set_follow(true);
  v1::GetJobRequest lookup;
  lookup.set_id(request.id());
  for (;; request.set_run(request.run() + 1)) {
    // Lost output does not change how the job ended, so for a run that is over it is only a
    // warning.
    const Result<int64_t> missing = CopyOutput(client, request, prefix);
    const Status& copied = missing.status();
    Result<v1::Job> job;
    RETURN_IF_ERROR(
        RetryWhileDisconnected(client, [&] { return (job = client.GetJob(lookup)).status(); }));
    const auto run = static_cast<int>(request.run());
    if (!copied.ok() && (run > job->runs_size() || !job->runs(run - 1).has_end())) return copied;
    if (!copied.ok()) PrintNote(fmt::format("warning: {}", MessageOf(copied)));
    if (HasEnded(job->state()) && run >= job->runs_size())
      return FollowedJob{*std::move(job), missing.value_or(1) == 0};
    PrintNote(fmt::format("job {} starts again: {}", job->short_id(),
                          job->runs(run - 1).end().message()));
  }
}

Status ForEachRank(const Endpoint& server, size_t size,
                   const std::function<Status(Client&, size_t rank)>& follow) {
  std::vector<Status> outcomes(std::min(size, kMaxFollowers));
  std::atomic<size_t> next = 0;
  {
    std::vector<std::jthread> followers;
    followers.reserve(outcomes.size());
    for (Status& outcome : outcomes) {
      followers.emplace_back([&] {
        Client client(server);
        for (size_t rank = next++; rank < size; rank = next++) outcome.Update(follow(client, rank));
      });
    }
  }
  for (const Status& outcome : outcomes) RETURN_IF_ERROR(outcome);
  return Ok();
}

}  // namespace berth::cli
