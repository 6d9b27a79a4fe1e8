// What follows from the users' settings.
#pragma once

#include <string>

#include "model/state.h"

namespace berth {

// The user's settings. For a user without any, only the name is set.
v1::User SettingsOfUser(const Users& users, const std::string& name);

// The queue of the user's jobs that name none.
std::string DefaultQueueOf(const Users& users, const std::string& name);

// The groups that have been set for the user, or null if their tokens alone decide. The pointer is
// valid until `users` next changes.
const google::protobuf::RepeatedPtrField<std::string>* FindUserGroups(const Users& users,
                                                                      const std::string& name);

}  // namespace berth
