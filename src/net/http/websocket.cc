#include "net/http/websocket.h"

#include <boost/asio/io_context.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/websocket/stream.hpp>
#include <fcntl.h>

#include "base/os/system.h"
#include "net/tcp/tcp_client.h"
#include "net/tls/socket_stream.h"

namespace berth {

// Beast looks this up by its name.
template <class Handler>
void async_teardown(boost::beast::role_type /*role*/, SocketStream& stream, Handler&& handler) {
  stream.FinishSending();
  boost::asio::post(stream.get_executor(), [handler = std::forward<Handler>(handler)]() mutable {
    handler(boost::system::error_code());
  });
}

namespace {

namespace asio = boost::asio;
namespace websocket = boost::beast::websocket;
using boost::system::error_code;

constexpr Duration kConnectTimeout = std::chrono::seconds(2);
constexpr Duration kCallTimeout = std::chrono::seconds(30);
constexpr auto kCancelPollInterval = std::chrono::milliseconds(50);

class BeastSocket final : public WebSocket {
 public:
  explicit BeastSocket(Settings settings) : settings_(std::move(settings)) {}

  Status Open() {
    ASSIGN_OR_RETURN(const TcpClient tcp, TcpClient::Connect(settings_.address, kConnectTimeout));
    SocketStream& below = stream_.next_layer();
    error_code error;
    below.socket().assign(asio::ip::tcp::v6(), fcntl(tcp.fd(), F_DUPFD_CLOEXEC, 0), error);
    if (error) return Error(Code::kUnavailable, "{}", error.message());
    below.socket().set_option(asio::ip::tcp::no_delay(true), error);
    if (settings_.is_secure) {
      ASSIGN_OR_RETURN(TlsSession tls,
                       TlsSession::Connect(below.socket().native_handle(), settings_.address.host,
                                           settings_.authority));
      below.Secure(std::move(tls));
    }
    stream_.set_option(websocket::stream_base::decorator([this](websocket::request_type& request) {
      if (!settings_.authorization.empty()) request.set("Authorization", settings_.authorization);
    }));
    stream_.async_handshake(response_, settings_.address.ToString(), settings_.target,
                            [this](error_code outcome) { outcome_ = outcome; });
    Status status = Await();
    if (outcome_ != websocket::error::upgrade_declined) return status;
    return Error(Code::kUnavailable, "{} answers with HTTP status {}", settings_.address.ToString(),
                 response_.result_int());
  }

  Status Send(const std::string& text) override {
    stream_.async_write(asio::buffer(text), Done());
    return Await();
  }

  Result<std::string> Receive() override {
    received_.clear();
    stream_.async_read(received_, Done());
    RETURN_IF_ERROR(Await());
    return std::string(static_cast<const char*>(received_.data().data()), received_.size());
  }

 private:
  std::function<void(error_code, size_t)> Done() {
    return [this](error_code outcome, size_t /*bytes*/) { outcome_ = outcome; };
  }

  Status Await() {
    outcome_.reset();
    const std::string name = settings_.address.ToString();
    for (const SteadyTime start = SteadyNow(); !outcome_;
         context_.run_one_for(kCancelPollInterval)) {
      if (!settings_.is_wanted() || SteadyNow() - start > kCallTimeout)
        return Error(Code::kUnavailable, "{} does not answer", name);
      context_.restart();
    }
    if (!*outcome_) return Ok();
    const Status& tls = stream_.next_layer().fault();
    return Error(Code::kUnavailable, "{}: {}", name,
                 tls.ok() ? outcome_->message() : std::string(MessageOf(tls)));
  }

  Settings settings_;
  asio::io_context context_{1};
  websocket::response_type response_;
  boost::beast::flat_buffer received_;
  websocket::stream<SocketStream, /*deflateSupported=*/false> stream_{
      SocketStream::Socket(context_)};
  std::optional<error_code> outcome_;
};

}  // namespace

Result<std::unique_ptr<WebSocket>> WebSocket::Connect(Settings settings) {
  auto socket = std::make_unique<BeastSocket>(std::move(settings));
  RETURN_IF_ERROR(socket->Open());
  return socket;
}

}  // namespace berth
