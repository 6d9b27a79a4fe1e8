#include "hadoop/credentials.h"

#include <bit>

namespace berth::hadoop {
namespace {

constexpr std::string_view kWritableFormat("HDTS\0", 5);
constexpr std::string_view kProtobufFormat = "HDTS\1";
// An alias, an identifier, a password, a kind and a service.
constexpr size_t kItemsOfAToken = 5;
constexpr size_t kItemsOfASecret = 2;
// Hadoop's variable-length integers (VInt): a number up to 127 is one byte. A larger one is this
// marker minus its length in bytes, and then those bytes, big-endian. So 256 is 8E 01 00.
constexpr int kVIntMarker = 0x90;

std::string EncodeVInt(size_t value) {
  if (value < 128) return {static_cast<char>(value)};
  const int bytes = (static_cast<int>(std::bit_width(value)) + 7) / 8;
  std::string text{static_cast<char>(kVIntMarker - bytes)};
  for (int at = bytes - 1; at >= 0; --at) text += static_cast<char>(value >> (8 * at));
  return text;
}

std::string EncodeItem(std::string_view bytes) { return EncodeVInt(bytes.size()).append(bytes); }

std::optional<size_t> TakeVInt(std::string_view& rest) {
  if (rest.empty()) return std::nullopt;
  const int first = static_cast<uint8_t>(rest[0]);
  rest.remove_prefix(1);
  if (first < 128) return first;
  const int bytes = kVIntMarker - first;
  if (bytes < 1 || bytes > 4 || bytes > std::ssize(rest)) return std::nullopt;
  const size_t value = FrameLength(rest.substr(0, bytes));
  rest.remove_prefix(bytes);
  return value;
}

// The list of tokens or of secrets, with its entries still serialized.
struct Section {
  size_t count = 0;
  std::string_view entries;
};

std::optional<Section> TakeSection(std::string_view& rest, size_t items_each) {
  const auto count = TakeVInt(rest);
  if (!count) return std::nullopt;
  const std::string_view start = rest;
  for (size_t left = *count * items_each; left > 0; --left) {
    const auto size = TakeVInt(rest);
    if (!size || *size > rest.size()) return std::nullopt;
    rest.remove_prefix(*size);
  }
  return Section{*count, start.substr(0, start.size() - rest.size())};
}

}  // namespace

std::string MakeCredentials(const std::map<std::string, std::string>& tokens,
                            const std::map<std::string, std::string>& secrets) {
  std::string text = std::string(kWritableFormat) + EncodeVInt(tokens.size());
  for (const auto& [alias, token] : tokens) text += EncodeItem(alias) + token;
  text += EncodeVInt(secrets.size());
  for (const auto& [alias, secret] : secrets) text += EncodeItem(alias) + EncodeItem(secret);
  return text;
}

Result<std::string> AddToken(std::string_view credentials, const ipc::Token& token) {
  if (credentials.empty()) return AddToken(MakeCredentials({}, {}), token);
  std::string_view rest = credentials.substr(std::min(credentials.size(), kWritableFormat.size()));
  if (ipc::Credentials parsed;
      credentials.starts_with(kProtobufFormat) && TakeMessage(rest, parsed)) {
    ipc::Credentials::Entry& entry = *parsed.add_tokens();
    entry.set_alias("");
    *entry.mutable_token() = token;
    return std::string(kProtobufFormat) + WithLength(parsed.SerializeAsString());
  }
  const auto tokens = TakeSection(rest, kItemsOfAToken);
  const std::string_view secrets = rest;
  if (!credentials.starts_with(kWritableFormat) || !tokens || !TakeSection(rest, kItemsOfASecret))
    return Invalid("they are not in one of Hadoop's formats");
  return fmt::format("{}{}{}{}{}{}{}{}{}", kWritableFormat, EncodeVInt(tokens->count + 1),
                     tokens->entries, EncodeItem(""), EncodeItem(token.identifier()),
                     EncodeItem(token.password()), EncodeItem(token.kind()),
                     EncodeItem(token.service()), secrets);
}

}  // namespace berth::hadoop
