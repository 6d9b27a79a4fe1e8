#pragma once

// JSON Web Tokens, signed with the RSA or elliptic-curve keys of a JSON Web Key Set.

#include <boost/json/object.hpp>

#include <memory>
#include <vector>

#include "base/status.h"

struct evp_pkey_st;

namespace berth {

// The member of that name, if it is text.
std::string TextIn(const boost::json::object& object, std::string_view key);
Result<boost::json::object> ParseJsonObject(std::string_view text);

// Thread-safe.
class KeySet {
 public:
  // Passes over the keys that it cannot use, but needs one.
  static Result<KeySet> Parse(std::string_view json);

  // Its claims, none of which has been looked at. kNotFound if none of the keys has signed it.
  Result<boost::json::object> Verify(std::string_view token) const;

 private:
  struct Key {
    std::string id;
    std::shared_ptr<evp_pkey_st> key;
  };

  std::vector<Key> keys_;
};

}  // namespace berth
