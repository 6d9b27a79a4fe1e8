#include "model/templates.h"

#include "base/status.h"
#include "base/text.h"

namespace berth {

Template::Template(std::string content, Environment environment)
    : content(std::move(content)), environment(std::move(environment)) {
  const stored::Template parsed = Parse();
  queue = parsed.spec().queue();
  job_set = parsed.spec().job_set();
  owner = parsed.owner();
  requirements = Requirements::Of(parsed.spec());
  priority = parsed.spec().priority();
  requeue = !parsed.spec().no_requeue();
}

stored::Template Template::Parse() const {
  stored::Template parsed;
  BERTH_CHECK(parsed.ParseFromString(content));
  return parsed;
}

template <class T>
std::weak_ptr<const T>& Templates::Table<T>::Slot(size_t hash) {
  if (slots.size() >= sweep_at) {
    absl::erase_if(slots, [](const auto& slot) { return slot.second.expired(); });
    sweep_at = 2 * slots.size() + 64;
  }
  return slots[hash];
}

Environment Templates::Intern(std::string environment) {
  auto& slot = environments_.Slot(StringHash()(environment));
  Environment found = slot.lock();
  if (found == nullptr || *found != environment) {
    slot = found = std::make_shared<const std::string>(std::move(environment));
  }
  return found;
}

std::shared_ptr<const Template> Templates::Intern(std::string content, Environment environment) {
  auto& slot = templates_.Slot(StringHash()(content) ^ std::hash<Environment>()(environment));
  auto found = slot.lock();
  if (found == nullptr || found->content != content || found->environment != environment) {
    slot = found = std::make_shared<const Template>(std::move(content), std::move(environment));
  }
  return found;
}

}  // namespace berth
