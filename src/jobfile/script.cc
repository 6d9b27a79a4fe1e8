#include "jobfile/script.h"

#include <absl/strings/str_replace.h>
#include <re2/re2.h>

#include <algorithm>

#include "base/strings.h"
#include "base/utf8.h"
#include "jobfile/sbatch.h"
#include "model/validation/spec.h"

namespace berth {
namespace {

// Splits a line into words as a shell would, honouring quotes and a trailing comment, but expands
// nothing.
Result<std::vector<std::string>> SplitWords(std::string_view line) {
  std::vector<std::string> words;
  bool in_word = false;
  char quote = 0;
  for (const char c : line) {
    if (quote == 0 && (c == ' ' || c == '\t')) {
      in_word = false;
      continue;
    }
    if (!in_word && c == '#') break;
    if (!std::exchange(in_word, true)) words.emplace_back();
    if (c == quote || (quote == 0 && (c == '"' || c == '\''))) {
      quote = quote == 0 ? c : '\0';
    } else {
      words.back() += c;
    }
  }
  if (quote != 0) return Invalid("a quote is not closed");
  return words;
}

Status ApplyDirective(std::string_view flags_text, const Options& options) {
  ASSIGN_OR_RETURN(const auto words, SplitWords(flags_text));
  ASSIGN_OR_RETURN(const Flags flags, ParseFlags(options, words, Operands::kAnywhere));
  if (!flags.operands.empty()) {
    return Invalid("{} is not a flag{}", Quoted(flags.operands[0]),
                   flags.given.empty() ? "" : "; put a value that has spaces in quotes");
  }
  return flags.ApplyTo(options);
}

// An unknown #SBATCH flag is usually a real Slurm flag and not a typo, so the parser's "did you
// mean" would mislead. This relies on the wording of ParseFlags's error.
Status RewordForSlurm(const Status& status) {
  constexpr std::string_view kUnknown = "unknown flag ";
  if (!MessageOf(status).starts_with(kUnknown)) return status;
  return Invalid("#SBATCH {} has no counterpart in berth; remove the line, or use a #BERTH flag",
                 SplitOnce(MessageOf(status).substr(kUnknown.size()), ';').before);
}

}  // namespace

Result<std::optional<std::string>> AsScript(const std::string& name, std::string_view bytes) {
  Result<std::string> text = DecodeText(bytes);
  if (!text.ok()) {
    return Invalid("{}:{}{}", name, MessageOf(text.status()),
                   bytes.starts_with("#!") ? ", or run it as a command, after --" : "");
  }
  if (!text->starts_with("#!")) return std::nullopt;
  static const RE2 before_line_end(R"(\r+(\n|$))");
  RE2::GlobalReplace(&*text, before_line_end, R"(\1)");
  // If the first line still has a CR, the file uses CR alone as its line end. Otherwise any
  // remaining CR is part of a command, such as an argument of sed, and stays.
  if (SplitOnce(*text, '\n').before.find('\r') != std::string_view::npos)
    std::ranges::replace(*text, '\r', '\n');
  return *std::move(text);
}

Result<JobDrafts> ReadScript(std::string script, std::span<const std::string> command) {
  const std::string& name = command.front();
  JobDrafts drafts;
  JobDraft& draft = drafts.jobs.emplace_back(JobDraft{.where = name});
  v1::Process& process = *draft.spec.add_main();
  process.mutable_command()->Add(command.begin(), command.end());
  process.set_script(std::move(script));
  RETURN_IF_ERROR(Within(name, ValidateSpec(draft.spec)));

  const Options own = JobOptions(draft);
  std::vector<std::string> ignored;
  SbatchOptions slurm(draft, ignored);
  bool is_slurm_script = process.script().find("SLURM_") != std::string::npos;
  bool has_late_flags = false;
  bool in_head = true;
  // The script may write another script, whose directives are not its own.
  bool may_write_script = false;
  int number = 0;
  for (const std::string_view written : Split(process.script(), '\n')) {
    const std::string plain =
        absl::StrReplaceAll(std::string(written), {{std::string(kNoBreakSpace), " "}});
    const std::string_view line = Trim(plain);
    const std::string_view mark = line.substr(0, line.find_first_of(" \t-"));
    ++number;
    in_head = in_head && (line.empty() || line.starts_with('#'));
    may_write_script =
        may_write_script || (!in_head && (line.find("<<") != std::string_view::npos ||
                                          line.find("#!") != std::string_view::npos));
    if (is_slurm_script && !line.starts_with('#'))
      RETURN_IF_ERROR(Within(fmt::format("{}:{}", name, number), slurm.CheckCommand(line)));
    if (const std::string upper = Upper(mark); upper != "#BERTH" && upper != "#SBATCH") continue;
    if (mark != Upper(mark)) {
      if (!in_head || !Trim(line.substr(mark.size())).starts_with('-')) continue;
      return Invalid("{0}:{1}: write {2} in capitals, or #{2} for a comment", name, number,
                     Upper(mark));
    }
    // A #BERTH line after the first command is probably a mistake. A late #SBATCH line only gets a
    // warning: Slurm ignores it too, so the script means what it always did.
    if (!in_head && mark == "#BERTH" && !may_write_script) {
      return Invalid(
          "{}:{}: move this line above the first command, or write ##BERTH for a comment", name,
          number);
    }
    if (!in_head && !std::exchange(has_late_flags, true)) {
      drafts.warnings.push_back(
          fmt::format("{}:{}: {} lines after the first command are ignored", name, number, mark));
    }
    if (!in_head) continue;
    is_slurm_script = is_slurm_script || mark == "#SBATCH";
    const std::string_view flags = line.substr(mark.size());
    RETURN_IF_ERROR(Within(fmt::format("{}:{}", name, number),
                           mark == "#BERTH"
                               ? ApplyDirective(flags, own)
                               : RewordForSlurm(ApplyDirective(flags, slurm.options()))));
  }
  if (draft.memory_per_cpu != 0 && draft.spec.resources().memory_bytes() != 0) {
    return Invalid("{}: --mem and --mem-per-cpu exclude each other", name);
  }
  if (is_slurm_script) slurm.Finish();
  if (!ignored.empty())
    drafts.warnings.push_back(
        fmt::format("{}: without effect: {}", name, fmt::join(ignored, ", ")));
  return drafts;
}

}  // namespace berth
