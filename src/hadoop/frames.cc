#include "hadoop/frames.h"

#include <google/protobuf/io/coded_stream.h>

namespace berth::hadoop {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

std::optional<std::string_view> TakePart(std::string_view& frame) {
  CodedInputStream input(reinterpret_cast<const uint8_t*>(frame.data()),
                         static_cast<int>(frame.size()));
  uint32_t length = 0;
  if (!input.ReadVarint32(&length) || length > frame.size() - input.CurrentPosition())
    return std::nullopt;
  const std::string_view part = frame.substr(input.CurrentPosition(), length);
  frame.remove_prefix(input.CurrentPosition() + length);
  return part;
}

}  // namespace

std::string WithLength(std::string_view part) {
  std::array<uint8_t, 5> length{};
  uint8_t* end = CodedOutputStream::WriteVarint32ToArray(part.size(), length.data());
  return std::string(length.data(), end).append(part);
}

std::string Frame(std::initializer_list<std::string_view> parts) {
  std::string frame(kLengthBytes, '\0');
  for (const std::string_view part : parts) frame += WithLength(part);
  const size_t length = frame.size() - kLengthBytes;
  for (size_t at = 0; at < kLengthBytes; ++at)
    frame[at] = static_cast<char>(length >> (8 * (kLengthBytes - 1 - at)));
  return frame;
}

size_t FrameLength(std::string_view length_bytes) {
  size_t length = 0;
  for (const char byte : length_bytes) length = length << 8 | static_cast<uint8_t>(byte);
  return length;
}

bool ParseWhole(std::string_view bytes, google::protobuf::Message& message) {
  return message.ParsePartialFromArray(bytes.data(), static_cast<int>(bytes.size())) &&
         message.IsInitialized();
}

bool TakeMessage(std::string_view& frame, google::protobuf::Message& message) {
  const auto part = TakePart(frame);
  return part && ParseWhole(*part, message);
}

}  // namespace berth::hadoop
