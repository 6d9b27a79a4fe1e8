#include "model/users.h"

#include "model/validation/queue_rules.h"

namespace berth {

v1::User SettingsOfUser(const Users& users, const std::string& name) {
  if (const auto* found = users.Find(name)) return **found;
  v1::User user;
  user.set_name(name);
  return user;
}

std::string DefaultQueueOf(const Users& users, const std::string& name) {
  const auto* found = users.Find(name);
  if (found == nullptr || (*found)->queue().empty()) return std::string(kDefaultQueue);
  return (*found)->queue();
}

const google::protobuf::RepeatedPtrField<std::string>* FindUserGroups(const Users& users,
                                                                      const std::string& name) {
  const auto* found = users.Find(name);
  return found != nullptr && (*found)->groups_are_set() ? &(*found)->groups() : nullptr;
}

}  // namespace berth
