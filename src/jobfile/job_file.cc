#include "jobfile/job_file.h"

#include "base/quantity.h"
#include "base/strings.h"
#include "jobfile/armada/armada_file.h"
#include "model/jobs/requirements.h"
#include "model/validation/spec.h"

namespace berth {
namespace {

// A list is a program and its arguments. A single string is run by /bin/sh.
Status ReadCommand(const Field& command, JobDraft& draft) {
  auto& words = *draft.spec.mutable_main(0)->mutable_command();
  words.Clear();
  if (command.IsEmpty()) return command.Fail("it is empty");
  if (command.IsList()) {
    ASSIGN_OR_RETURN(const auto texts, command.Texts());
    words.Add(texts.begin(), texts.end());
    return Ok();
  }
  ASSIGN_OR_RETURN(std::string text, command.Text());
  words.Add("/bin/sh");
  words.Add("-c");
  words.Add(std::move(text));
  return Ok();
}

Status RefuseManifest(const Field& document) {
  std::string kind;
  for (const Field& member : document.Members().value_or(std::vector<Field>())) {
    if (Lower(member.key()) == "kind") kind = member.Text().value_or("");
  }
  if (kind == "Queue")
    return document.Fail("this describes a queue, not jobs; use 'berth queue create -f FILE'");
  const char* pod_spec = kind == "Pod"       ? "spec"
                         : kind == "CronJob" ? "spec.jobTemplate.spec.template.spec"
                                             : "spec.template.spec";
  return document.Fail(fmt::format(
      "berth does not read Kubernetes manifests{}; put its {} in a file as 'jobs: [{{podSpec: "
      "...}}]', or use 'berth submit --image IMAGE -- COMMAND'",
      kind.empty() ? "" : ", such as this " + Quoted(kind), pod_spec));
}

class JobFileReader {
 public:
  JobFileReader() : keys_(Field::KeysFor(options_)) {
    auto& read_queue = std::ranges::find(keys_, "queue", &Field::Key::name)->read;
    read_queue = [this, read = read_queue](const Field& field) {
      RETURN_IF_ERROR(read(field));
      draft_.queue_where = field.Where();
      return Ok();
    };
    keys_.push_back({"command", [this](const Field& field) { return ReadCommand(field, draft_); }});
  }

  Status ReadDocument(const Field& document) {
    if (document.Has("apiVersion") || document.Has("kind")) return RefuseManifest(document);
    if (IsArmadaDocument(document)) {
      return ReadArmadaDocument(document, ignored_,
                                [this](JobDraft draft) { return Add(std::move(draft)); });
    }
    draft_ = {};
    draft_.spec.add_main();
    if (document.IsList()) return ReadJobs(document);

    std::optional<Field> jobs;
    Field::Keys keys = keys_;
    keys.push_back({"jobs", Keep(jobs)});
    RETURN_IF_ERROR(document.Read(keys));
    return jobs ? ReadJobs(*jobs) : AddNativeJob(document);
  }

  Result<JobDrafts> Finish(const std::string& name) && {
    if (drafts_.jobs.empty()) return Invalid("{}: the file has no jobs", name);
    if (!ignored_.empty()) {
      drafts_.warnings.push_back(
          fmt::format("{}: without effect on a host: {}", name, fmt::join(ignored_, ", ")));
    }
    return std::move(drafts_);
  }

 private:
  // Each job of the list inherits the document's top-level settings, which `draft_` holds on entry.
  Status ReadJobs(const Field& list) {
    const JobDraft shared = draft_;
    ASSIGN_OR_RETURN(const auto jobs, list.Items());
    for (const Field& job : jobs) {
      draft_ = shared;
      draft_.selected.clear();
      RETURN_IF_ERROR(job.Read(keys_));
      RETURN_IF_ERROR(AddNativeJob(job));
    }
    return Ok();
  }

  Status AddNativeJob(const Field& job) {
    if (draft_.spec.main(0).command().empty() && !NamesImage(draft_.spec))
      return job.Fail("a job needs a command, or an image");
    draft_.where = job.Where();
    return Add(draft_);
  }

  Status Add(JobDraft draft) {
    // A job with a sweep file is validated later, by Capture, once the file has been read.
    if (draft.sweep.path.empty()) RETURN_IF_ERROR(Within(draft.where, ValidateSpec(draft.spec)));
    bytes_ += draft.spec.ByteSizeLong();
    if (drafts_.jobs.size() == limits::kJobsPerRequest || bytes_ > limits::kRequestBytes) {
      return Invalid("{}: the jobs up to here are over the limit of {} jobs or {}; use an array",
                     draft.where, limits::kJobsPerRequest, FormatBytes(limits::kRequestBytes));
    }
    drafts_.jobs.push_back(std::move(draft));
    return Ok();
  }

  JobDraft draft_;
  Options options_ = JobOptions(draft_);
  Field::Keys keys_;
  JobDrafts drafts_;
  size_t bytes_ = 0;
  IgnoredKeys ignored_;
};

}  // namespace

Result<JobDrafts> ReadJobFile(const std::string& name, std::string_view bytes) {
  ASSIGN_OR_RETURN(const auto file, ParseDocuments(name, bytes));
  JobFileReader reader;
  for (const Field& document : Field::DocumentsOf(*file))
    RETURN_IF_ERROR(reader.ReadDocument(document));
  return std::move(reader).Finish(name);
}

}  // namespace berth
