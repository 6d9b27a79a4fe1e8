// Generates the man page from the commands' own help.
#include "base/os/system.h"
#include "base/strings.h"
#include "cli/command.h"
#include "cli/output/terminal.h"

namespace berth::cli {
namespace {

// Escapes text for roff. Each line starts with "\&", so that none is read as a roff request.
std::string Roff(std::string_view text) {
  std::string out = "\\&";
  for (const char c : text) {
    out += c == '\\'   ? "\\e"
           : c == '-'  ? "\\-"
           : c == '\'' ? "\\(aq"
           : c == '\n' ? "\n\\&"
                       : std::string(1, c);
  }
  return out;
}

void PrintCommand(const CommandEntry& entry) {
  const std::unique_ptr<Command> command = entry.make();
  const Command::Manual manual = command->manual();
  Print(fmt::format(".SS berth {}\n.nf\n", entry.name));
  for (const std::string_view form : Split(manual.usage, '\n'))
    Print(fmt::format("\\fBberth\\fR {}\n", Roff(form)));
  Print(fmt::format(".fi\n.PP\n{}\n", Roff(manual.about)));
  for (const Option& option : command->options())
    Print(fmt::format(".TP\n\\fB\\-\\-{}\\fR {}\n{}\n", Roff(option.name), Roff(option.value_name),
                      Roff(option.help)));
  Print(fmt::format(".PP\nExamples:\n.RS\n.nf\n{}\n.fi\n.RE\n", Roff(manual.examples)));
}

}  // namespace

void PrintManPage() {
  Print(fmt::format(R"(.TH BERTH 1 "" "berth {}"
.ad l
.SH NAME
berth \- a batch scheduler for shared machines
.SH SYNOPSIS
.B berth
.I COMMAND
[flags]
.SH COMMANDS
)",
                    Version()));
  for (const CommandEntry& entry : AllCommands()) PrintCommand(entry);
  Print(R"(.SH ENVIRONMENT
.TP
.B BERTH_SERVER, BERTH_TOKEN, BERTH_CA, BERTH_STATE, BERTH_DATABASE
Each stands in for the flag of that name.
.SH FILES
.TP
.I ~/.config/berth/config.yaml
The server and the token that \fBberth login\fR has kept.
.TP
.I /usr/share/doc/berth
The manual.
)");
}

}  // namespace berth::cli
