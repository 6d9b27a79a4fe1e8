#include "cli/job_output.h"

#include <unistd.h>

#include <csignal>
#include <cstdio>

#include "cli/command.h"
#include "cli/terminal.h"
#include "model/job.h"

namespace berth::cli {
namespace {

class LineWriter {
 public:
  LineWriter(std::FILE* file, const std::string& prefix) : file_(file), prefix_(prefix) {}
  LineWriter(const LineWriter&) = delete;
  LineWriter& operator=(const LineWriter&) = delete;
  // The next member's output starts on a line of its own.
  ~LineWriter() {
    if (!prefix_.empty() && in_line_) std::fputc('\n', file_);
  }

  void Write(std::string_view data) {
    while (!data.empty()) {
      const size_t end = prefix_.empty() ? std::string_view::npos : data.find('\n');
      const std::string_view piece = data.substr(0, end == std::string_view::npos ? end : end + 1);
      if (!std::exchange(in_line_, !piece.ends_with('\n'))) std::fputs(prefix_.c_str(), file_);
      std::fwrite(piece.data(), 1, piece.size(), file_);
      data.remove_prefix(piece.size());
    }
    std::fflush(file_);
    // Where SIGPIPE is blocked it waits for this thread alone, so it is passed to the process.
    if (std::ferror(file_) != 0 && errno == EPIPE && !std::exchange(closed_, true))
      kill(getpid(), SIGPIPE);
  }

 private:
  std::FILE* file_;
  const std::string& prefix_;
  bool in_line_ = false;
  bool closed_ = false;
};

}  // namespace

Status CopyOutput(Client& client, v1::LogsRequest request, const std::string& prefix) {
  LineWriter out(stdout, prefix);
  LineWriter err(stderr, prefix);
  const auto attempt = [&] {
    return client.Logs(v1::LogsRequest(request), [&](const v1::LogsResponse& response) {
      out.Write(response.stdout_data());
      err.Write(response.stderr_data());
      request.set_run(response.run());
      request.clear_tail_lines();
      *request.mutable_position() = response.position();
    });
  };
  return request.follow() ? Persist(client, attempt) : attempt();
}

Result<v1::Job> FollowJob(Client& client, v1::LogsRequest request, const std::string& prefix) {
  request.set_follow(true);
  v1::GetJobRequest lookup;
  lookup.set_id(request.id());
  for (;; request.set_run(request.run() + 1)) {
    // Output that is gone does not change how the job ended.
    const Status copied = CopyOutput(client, request, prefix);
    Result<v1::Job> job;
    RETURN_IF_ERROR(Persist(client, [&] { return (job = client.GetJob(lookup)).status(); }));
    const auto run = static_cast<int>(request.run());
    if (!copied.ok() && (run > job->runs_size() || !job->runs(run - 1).has_end())) return copied;
    if (!copied.ok()) Note(fmt::format("warning: {}", MessageOf(copied)));
    if (HasEnded(job->state()) && run >= job->runs_size()) return job;
    Note(fmt::format("job {} starts again: {}", job->short_id(),
                     job->runs(run - 1).end().message()));
  }
}

}  // namespace berth::cli
