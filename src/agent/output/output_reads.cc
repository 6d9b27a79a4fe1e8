#include "agent/output/output_reads.h"

namespace berth {
namespace {

// Bounds how long a request stays parked after its client has gone away.
constexpr Duration kMaxOutputWait = std::chrono::seconds(10);

}  // namespace

void OutputReads::Post(std::function<void()> task, Duration delay) {
  const std::lock_guard lock(mutex_);
  if (workers_ != nullptr) workers_->Post(std::move(task), delay);
}

void OutputReads::Stop() {
  std::unique_ptr<ThreadPool> workers;
  const std::lock_guard lock(mutex_);  // Released before the workers are waited for.
  workers.swap(workers_);
}

void OutputReads::Serve(agent::ReadOutput request, std::shared_ptr<Link> link) {
  Post([this, read = Read{std::move(request), std::move(link)}] { Answer(read); });
}

void OutputReads::Deliver(agent::OutputChunk chunk, std::shared_ptr<Link> link) {
  Post([chunk = std::move(chunk), link = std::move(link)] { link->Deliver(chunk); });
}

void OutputReads::Answer(Read read) {
  const RunId run = FromMessage(read.request.id());
  // Check this before reading. Otherwise the run could write and end in between, and the chunk
  // would wrongly be marked complete.
  const bool over = is_over_(run);
  agent::OutputChunk chunk = launcher_.ReadOutput(read.request);
  const bool nothing = chunk.stdout_data().empty() && chunk.stderr_data().empty();
  if (over || !nothing || !chunk.error().empty() || !read.request.wait()) {
    chunk.set_request_id(read.request.request_id());
    chunk.set_complete(over && nothing);
    return read.link->Deliver(chunk);
  }

  read.request.set_wait(false);
  read.request.clear_tail_lines();
  read.request.clear_since_time_us();
  *read.request.mutable_position() = chunk.position();
  {
    const std::lock_guard lock(mutex_);
    waiting_.emplace(run, std::move(read));
  }
  launcher_.AwaitOutput(run, chunk.position().stdout_offset() + chunk.position().stderr_offset());
  Post([this, run] { Resume(run); }, kMaxOutputWait);
}

void OutputReads::Resume(RunId run) {
  const std::lock_guard lock(mutex_);
  while (auto entry = waiting_.extract(run)) {
    if (workers_ != nullptr)
      workers_->Post([this, read = std::move(entry.mapped())] { Answer(read); });
  }
}

}  // namespace berth
