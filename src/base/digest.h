#pragma once

#include <string>
#include <string_view>

namespace berth {

std::string Sha256(std::string_view data);

// Its first 16 bytes. Stored, so it never changes.
std::string Digest(std::string_view data);

std::string Hex(std::string_view bytes);

// Takes a time that does not depend on where the two differ.
bool SecretsEqual(std::string_view a, std::string_view b);

}  // namespace berth
