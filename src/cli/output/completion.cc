// `berth completion`, and the hidden command that its scripts call. Candidates are derived from
// each command's own flags and usage lines, so they cannot go stale.

#include <set>

#include "base/strings.h"
#include "cli/command.h"
#include "cli/output/terminal.h"
#include "model/state.h"

namespace berth::cli {
namespace {

// When berth offers no candidate, both scripts fall back to file names.
constexpr std::string_view kBashScript = R"(_berth() {
  mapfile -t COMPREPLY < <(command berth __complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null)
}
complete -o default -F _berth berth
)";

constexpr std::string_view kZshScript = R"zsh(#compdef berth
_berth() {
  local -a found
  found=(${(f)"$(command berth __complete "${(@)words[2,CURRENT]}" 2>/dev/null)"})
  if (( $#found )); then compadd -a found; else _files; fi
}
if [[ $funcstack[1] == _berth ]]; then _berth "$@"; else compdef _berth berth; fi
)zsh";

constexpr Duration kCompletionTimeout = std::chrono::seconds(1);

using Candidates = std::set<std::string>;

// Asks the server for names of one `kind`: "ID", "QUEUE", "NODE" or "EXECUTOR". Such names cannot
// contain a shell's special characters, so they need no quoting. Errors give no candidates.
Candidates AskServer(std::string_view kind) {
  Candidates names;
  Result<Endpoint> endpoint = Endpoint::Find({});
  if (!endpoint.ok()) return names;
  Client client(*std::move(endpoint));
  client.set_time_limit(kCompletionTimeout);
  const Result<v1::ListQueuesResponse> queues = client.ListQueues();
  if (!queues.ok()) return names;
  if (kind == "QUEUE") {
    for (const v1::QueueStatus& status : queues->queues()) names.insert(status.queue().name());
  } else if (kind == "ID") {
    v1::ListJobsRequest request;
    request.set_fold_arrays(true);
    request.set_brief(true);
    request.set_last_ended(20);
    client
        .ListJobs(request,
                  [&](const v1::ListJobsResponse& page) {
                    for (const v1::Job& job : page.jobs()) names.insert(job.short_id());
                  })
        .IgnoreError();
  } else {
    const v1::ListNodesResponse list = client.ListNodes().value_or(v1::ListNodesResponse());
    for (const v1::NodeStatus& status : list.nodes())
      names.insert(kind == "NODE" ? status.node().name() : status.node().executor());
  }
  return names;
}

// `placeholder` is a word of a usage line, or the name of a flag's value, such as "QUEUE".
Candidates CandidatesFor(std::string_view placeholder) {
  std::string word(placeholder);
  std::erase_if(word, [](char c) { return c == '[' || c == ']' || c == '.' || c == ','; });
  if (word == "TARGET" || word == "ARRAY") word = "ID";
  if (word == "ID" || word == "QUEUE" || word == "NODE" || word == "EXECUTOR")
    return AskServer(word);
  if (word == "STATE") word = "queued|active|succeeded|failed|rejected|preempted|cancelled";
  if (word == "GROUP") word = "queue|user|pool|gpu-model|day|month";
  if (word == "WHEN") word = "always|missing|never";
  if (word == "flags" || word.starts_with('-') || word != Lower(word)) return {};
  const std::vector<std::string_view> choices = Split(word, '|');
  return {choices.begin(), choices.end()};
}

Candidates CompleteOperand(const CommandEntry& entry, std::string_view usage,
                           const std::vector<std::string>& operands) {
  Candidates all;
  for (const std::string_view line : Split(usage, '\n')) {
    std::vector<std::string_view> form = Split(line, ' ');
    std::erase(form, "[flags]");
    form.erase(form.begin());
    const bool repeats = !form.empty() && form.back().find("...") != std::string_view::npos;
    if (operands.size() >= form.size() && !repeats) continue;
    const std::string_view next = form[std::min(operands.size(), form.size() - 1)];
    // NAME means a queue in `berth queue`. Elsewhere the first operand gives its kind, as in `berth
    // cordon node NAME`.
    const std::string kind =
        entry.name == "queue" || operands.empty() ? "QUEUE" : Upper(operands[0]);
    all.merge(CandidatesFor(next == "NAME" ? kind : next));
  }
  return all;
}

Candidates CompleteWord(std::span<const std::string> before, std::string_view current) {
  Candidates all;
  if (before.empty() || (before.size() == 1 && before[0] == "help")) {
    for (const CommandEntry& entry : AllCommands()) all.emplace(entry.name);
    return all;
  }
  const auto entry = std::ranges::find(AllCommands(), before[0], &CommandEntry::name);
  if (entry == AllCommands().end()) return all;
  const std::unique_ptr<Command> command = entry->make();
  const Options options = command->options();
  const Option* open = nullptr;  // The flag whose value comes next.
  std::vector<std::string> operands;
  for (const std::string& word : before.subspan(1)) {
    if (word == "=") continue;  // bash makes three words of --queue=ml.
    if (std::exchange(open, nullptr) != nullptr) continue;
    if (word == "--") return all;
    if (!word.starts_with('-')) operands.push_back(word);
    for (const Option& option : options) {
      const bool named = word == fmt::format("--{}", option.name) ||
                         std::ranges::count(Split(option.aliases, ','), word) > 0;
      if (named && !option.is_switch() && !option.value_is_optional()) open = &option;
    }
  }
  if (open != nullptr) return CandidatesFor(open->value_name);
  if (!current.starts_with('-')) return CompleteOperand(*entry, command->manual().usage, operands);
  for (const Option& option : options) all.insert(fmt::format("--{}", option.name));
  all.insert("--help");
  return all;
}

class Completion final : public Command {
 public:
  Manual manual() const override {
    return {
        .usage = "completion bash|zsh",
        .about =
            "Prints a script that completes commands and flags, and the ids, queues and nodes of\n"
            "your server.",
        .examples =
            "echo 'source <(berth completion bash)' >> ~/.bashrc\n"
            "echo 'source <(berth completion zsh)' >> ~/.zshrc    # after compinit"};
  }

  Options options() override { return {}; }

  Result<int> Run(const Flags& flags) override {
    const std::string shell = flags.operands.size() == 1 ? flags.operands[0] : "";
    if (shell != "bash" && shell != "zsh") return UsageError("say bash or zsh");
    Print(shell == "bash" ? kBashScript : kZshScript);
    return 0;
  }
};

}  // namespace

void Complete(std::span<const std::string> words) {
  const bool after_equals = words.back() == "=";
  const std::string current = after_equals ? "" : words.back();
  for (const std::string& candidate : CompleteWord(words.first(words.size() - 1), current)) {
    if (candidate.starts_with(current)) Print(candidate + "\n");
  }
}

std::unique_ptr<Command> MakeCompletion() { return std::make_unique<Completion>(); }

}  // namespace berth::cli
