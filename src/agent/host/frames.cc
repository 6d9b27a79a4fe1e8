#include "agent/host/frames.h"

#include <fcntl.h>
#include <google/protobuf/io/coded_stream.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <array>

namespace berth {
namespace {

using google::protobuf::io::CodedInputStream;
using google::protobuf::io::CodedOutputStream;

constexpr size_t kHeader = 4;

template <class Use>
Result<Fd> UseSocket(const Path& folder, Use use) {
  ASSIGN_OR_RETURN(const Fd directory, OpenFile(folder, O_PATH | O_DIRECTORY));
  sockaddr_un address{.sun_family = AF_UNIX};
  fmt::format("/proc/self/fd/{}/keeper.socket", directory.get())
      .copy(address.sun_path, sizeof address.sun_path - 1);
  Fd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
  if (fd && use(fd.get(), address)) return fd;
  return SystemError("cannot use " + (folder / "keeper.socket").string());
}

}  // namespace

void AppendFrame(const google::protobuf::MessageLite& message, std::string& bytes) {
  const size_t size = message.ByteSizeLong();
  bytes.resize(bytes.size() + kHeader + size);
  auto* at = reinterpret_cast<uint8_t*>(bytes.data() + bytes.size() - size - kHeader);
  message.SerializeWithCachedSizesToArray(CodedOutputStream::WriteLittleEndian32ToArray(size, at));
}

std::optional<std::string_view> TakeFrame(std::string_view& bytes) {
  if (bytes.size() < kHeader) return std::nullopt;
  uint32_t size = 0;
  CodedInputStream::ReadLittleEndian32FromArray(reinterpret_cast<const uint8_t*>(bytes.data()),
                                                &size);
  if (bytes.size() - kHeader < size) return std::nullopt;
  const std::string_view message = bytes.substr(kHeader, size);
  bytes.remove_prefix(kHeader + size);
  return message;
}

void FramedSocket::Send(const google::protobuf::MessageLite& message) {
  AppendFrame(message, unsent_);
  Flush();
}

void FramedSocket::Flush() {
  while (sent_ < unsent_.size()) {
    const ssize_t length = send(fd(), unsent_.data() + sent_, unsent_.size() - sent_, MSG_NOSIGNAL);
    if (length < 0 && errno == EAGAIN) break;
    // On any other error, drop the data. Receive will find that the peer has gone.
    sent_ = length < 0 ? unsent_.size() : sent_ + length;
  }
  if (sent_ >= unsent_.size() / 2) unsent_.erase(0, std::exchange(sent_, 0));
}

bool FramedSocket::Receive(const std::function<void(std::string_view)>& visit) {
  std::array<char, 64 * kKiB> buffer;
  const ssize_t length = read(fd(), buffer.data(), buffer.size());
  if (length <= 0) return length < 0 && (errno == EAGAIN || errno == EINTR);
  std::string_view rest = received_.append(buffer.data(), length);
  while (const auto message = TakeFrame(rest)) visit(*message);
  received_.erase(0, received_.size() - rest.size());
  return true;
}

Result<Fd> ListenAsKeeper(const Path& folder) {
  return UseSocket(folder, [](int fd, const sockaddr_un& address) {
    unlink(address.sun_path);
    // Whoever can connect can run programs as the keeper's account.
    return bind(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0 &&
           chmod(address.sun_path, 0600) == 0 && listen(fd, 8) == 0;
  });
}

Result<Fd> ConnectToKeeper(const Path& folder) {
  return UseSocket(folder, [](int fd, const sockaddr_un& address) {
    return connect(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0;
  });
}

}  // namespace berth
