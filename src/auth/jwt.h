// Verifies the signatures of JSON Web Tokens, with the keys of a JSON Web Key Set (JWKS).
#pragma once

#include <boost/json/object.hpp>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/status.h"

namespace berth {

// The member called `key` if it is a string, and otherwise "".
std::string StringMember(const boost::json::object& object, std::string_view key);
Result<boost::json::object> ParseJsonObject(std::string_view text);

// An issuer's public keys. Immutable, and so thread-safe.
//
// A key decides which algorithms it verifies, and a token cannot widen that. A key on P-256, P-384
// or P-521 verifies only ES256, ES384 or ES512 respectively. An RSA key verifies RS256 to RS512 and
// PS256 to PS512, or only the one that its "alg" names. No key verifies "none" or HMAC.
class KeySet {
 public:
  // Skips keys that are malformed, of another type, for encryption, or RSA keys of under 2,048
  // bits. Keeps the first 100 of the rest, and fails if there are none.
  static Result<KeySet> Parse(std::string_view json);

  // Returns the claims of a token that one of the keys has signed. The claims are not checked.
  //
  // kNotFound: none of the keys has signed it, so a newer key set might accept it.
  // kInvalidArgument: it is malformed, or its algorithm is never accepted.
  Result<boost::json::object> Verify(std::string_view token) const;

 private:
  struct Key;

  std::vector<std::shared_ptr<const Key>> keys_;
};

}  // namespace berth
