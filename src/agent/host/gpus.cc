#include "agent/host/gpus.h"

#include <algorithm>
#include <set>

#include "base/limits.h"
#include "base/logging.h"
#include "base/os/programs.h"
#include "base/strings.h"
#include "base/utf8.h"

namespace berth {
namespace {

constexpr Duration kGpuDiscoveryTimeout = std::chrono::seconds(20);

// Shortens "NVIDIA A100-SXM4-80GB" to "A100": drops the brand, and everything after the first word
// with a digit.
std::string ModelOf(std::string_view name) {
  std::vector<std::string_view> words;
  for (const std::string_view word : Split(Trim(name), ' ')) {
    if (word == "NVIDIA" || word == "Tesla" || word == "GeForce" || word == "Quadro") continue;
    words.push_back(SplitOnce(word, '-').before);
    if (word.find_first_of("0123456789") != std::string_view::npos) break;
  }
  return ToValidUtf8(fmt::to_string(fmt::join(words, "-")));
}

bool IsVisible(std::string_view index, std::string_view uuid) {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible == nullptr || std::ranges::any_of(Split(visible, ','), [&](std::string_view one) {
           return Trim(one) == index || (one.starts_with("GPU-") && uuid.starts_with(one));
         });
}

}  // namespace

FoundGpus DiscoverGpus() {
  if (!FindProgram("nvidia-smi", EnvironmentForPrograms())) return {};
  const Result<std::string> list =
      RunProgram({.words = {"nvidia-smi", "--query-gpu=index,uuid,name", "--format=csv,noheader"},
                  .environment = EnvironmentForPrograms()},
                 kGpuDiscoveryTimeout);
  if (!list.ok()) {
    LogWarning("no GPU is found, because nvidia-smi fails: {}", MessageOf(list.status()));
    return {};
  }
  FoundGpus found;
  std::set<std::string> models;
  for (const std::string_view line : Split(*list, '\n')) {
    const std::vector<std::string_view> cells = Split(line, ',');
    const auto index = cells.size() == 3 ? ParseInteger<uint32_t>(Trim(cells[0])) : std::nullopt;
    if (!index || !IsVisible(Trim(cells[0]), Trim(cells[1])) ||
        std::ssize(found.indexes) == limits::kGpusPerNode)
      continue;
    found.indexes.push_back(*index);
    models.insert(ModelOf(cells[2]));
  }
  if (models.size() == 1) found.model = *models.begin();
  return found;
}

}  // namespace berth
