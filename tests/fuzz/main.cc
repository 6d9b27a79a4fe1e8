// The entry points for libFuzzer. BERTH_FUZZ=TARGET chooses the target, whose seeds are written to
// the corpus folder that the last argument names. Without BERTH_FUZZ, the targets are listed.

#include "base/os/system.h"
#include "net/rpc/channel.h"
#include "targets.h"

namespace {

berth::fuzz::Target chosen;

}  // namespace

// NOLINTNEXTLINE(readability-non-const-parameter)
extern "C" int LLVMFuzzerInitialize(int* argc, char*** argv) {
  using namespace berth;
  PrepareGrpc();
  const fuzz::Targets targets = fuzz::AllTargets();
  const auto found =
      std::ranges::find(targets, GetEnv("BERTH_FUZZ").value_or(""), &fuzz::Target::name);
  if (found == targets.end()) {
    for (const fuzz::Target& target : targets) fmt::print("{}\n", target.name);
    std::exit(GetEnv("BERTH_FUZZ") ? 2 : 0);
  }
  chosen = *found;
  if (const Path corpus = (*argv)[*argc - 1]; std::filesystem::is_directory(corpus)) {
    for (size_t at = 0; at < chosen.seeds.size(); ++at)
      BERTH_CHECK(ReplaceFile(corpus / fmt::format("seed-{}", at), chosen.seeds[at]).ok());
  }
  return 0;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  chosen.parse({reinterpret_cast<const char*>(data), size}).IgnoreError();
  return 0;
}
