// Hadoop IPC's framing: a length, and then messages that each have a length of their own.
#pragma once

#include <optional>
#include <string>

#include "compat/hadoop/ipc.pb.h"

namespace berth::hadoop {

namespace ipc = ::hadoop::ipc;

// A client opens with these, a service class, and one of the two ways to authenticate.
inline constexpr std::string_view kMagic = "hrpc";
inline constexpr char kIpcVersion = 9;
inline constexpr char kWithoutSasl = 0;
inline constexpr char kWithSasl = '\xDF';
inline constexpr size_t kGreetingBytes = 7;

inline constexpr size_t kLengthBytes = 4;

// In place of the id of a call.
inline constexpr int32_t kContextCall = -3;
inline constexpr int32_t kPingCall = -4;
inline constexpr int32_t kSaslCall = -33;

// Of serialized messages.
std::string Frame(std::initializer_list<std::string_view> parts);
size_t FrameLength(std::string_view length_bytes);

// Takes the next message off the front of a frame, unless it is malformed.
[[nodiscard]] bool TakeMessage(std::string_view& frame, google::protobuf::Message& message);

// Unlike protobuf's own, it does not log.
[[nodiscard]] bool ParseWhole(std::string_view bytes, google::protobuf::Message& message);
std::string WithLength(std::string_view part);

}  // namespace berth::hadoop
