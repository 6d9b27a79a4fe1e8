#pragma once

#include <absl/container/flat_hash_map.h>

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/ids.h"
#include "berth/stored/events.pb.h"
#include "model/jobs/requirements.h"

namespace berth {

// NAME=value, each followed by a NUL. Never null.
using Environment = std::shared_ptr<const std::string>;

// A v1::Dependency that has been accepted.
struct Dependency {
  v1::After when = v1::AFTER_SUCCESS;
  uint64_t number = 0;            // 0 for a job set.
  std::optional<uint32_t> index;  // Absent for a whole submission.
  std::string set_key;
  bool ignores_past_failures = false;
};

// Those whose target is a job set or a valid id.
std::vector<Dependency> DependenciesOf(const stored::Template& shared);

// See stored::AwaitedSet.
inline std::string SetKey(const std::string& owner, const std::string& job_set) {
  return owner + '\0' + job_set;
}

// What the submissions of a sweep share. Immutable.
struct Template {
  // `content` is a stored::Template that berth serialized.
  Template(std::string content, Environment environment);

  // For room that is held without a job. It has no content.
  Template(const Template& holder, Requirements held);

  stored::Template Parse() const;
  // See stored::Template.sharer.
  const std::string& user() const { return sharer.empty() ? owner : sharer; }

  bool StartsHeld() const { return !dependencies.empty() || at_once > 0; }

  std::string content;
  Environment environment;

  // Copied out of `content`, so that scheduling never parses it.
  std::string queue;
  std::shared_ptr<const Requirements> needs;
  std::unique_ptr<const v1::Gang> gang;  // Null if it is in none.
  uint32_t gang_generation = 0;
  int32_t priority = 0;
  bool requeue = true;
  bool loss_is_failure = false;
  std::string job_set;
  std::string owner;
  std::string sharer;
  std::string tag;  // Of its payload.
  std::vector<Dependency> dependencies;
  uint32_t at_once = 0;
  uint32_t max_failures = 0;
  uint64_t retry_of = 0;
  std::string labels;  // Keys and values in turn, in order of key, each followed by a NUL.
};

// Stores equal environments, requirements and templates once, for as long as a job uses them.
class Templates {
 public:
  Environment Intern(std::string environment);
  std::shared_ptr<const Template> Intern(std::string content, Environment environment);

 private:
  // By hash. On a collision the newer value wins, which costs only some sharing.
  template <class T>
  struct Table {
    std::weak_ptr<const T>& Slot(size_t hash);

    absl::flat_hash_map<size_t, std::weak_ptr<const T>> slots;
    size_t sweep_at = 0;
  };

  Table<std::string> environments_;
  Table<Requirements> requirements_;
  Table<Template> templates_;
};

}  // namespace berth
