// Hadoop IPC's framing. A frame is a four-byte big-endian length, followed by protobuf messages
// that each start with their own length as a varint.
#pragma once

#include <optional>
#include <string>

#include "compat/hadoop/ipc.pb.h"

namespace berth::hadoop {

namespace ipc = ::hadoop::ipc;

// A client's greeting is seven bytes: the magic, the version, a service class, and kWithSasl or
// kWithoutSasl.
inline constexpr std::string_view kMagic = "hrpc";
inline constexpr char kIpcVersion = 9;
inline constexpr char kWithoutSasl = 0;
inline constexpr char kWithSasl = '\xDF';
inline constexpr size_t kGreetingBytes = 7;

inline constexpr size_t kLengthBytes = 4;

// Reserved call ids, which mark frames that are not calls.
inline constexpr int32_t kContextCall = -3;
inline constexpr int32_t kPingCall = -4;
inline constexpr int32_t kSaslCall = -33;

// Builds a frame from serialized messages.
std::string Frame(std::initializer_list<std::string_view> parts);
// Decodes a big-endian length.
size_t FrameLength(std::string_view length_bytes);

// Parses the first message in `frame`, and removes it from there. False if it is malformed.
[[nodiscard]] bool TakeMessage(std::string_view& frame, google::protobuf::Message& message);

// Like ParseFromString, but does not log when a required field is missing.
[[nodiscard]] bool ParseWhole(std::string_view bytes, google::protobuf::Message& message);
// `part`, preceded by its length as a varint.
std::string WithLength(std::string_view part);

}  // namespace berth::hadoop
