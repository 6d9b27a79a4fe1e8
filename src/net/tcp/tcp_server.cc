#include "net/tcp/tcp_server.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>

#include <thread>

#include "base/limits.h"
#include "base/os/system.h"
#include "net/connection_table.h"

namespace berth {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using boost::system::error_code;

constexpr auto kIoTimeout = std::chrono::minutes(2);
// How long a peer that is still sending gets to read the final message.
constexpr auto kLingerTimeout = std::chrono::seconds(5);
constexpr auto kAcceptPause = std::chrono::milliseconds(100);

class TcpConnection : public std::enable_shared_from_this<TcpConnection> {
 public:
  TcpConnection(asio::io_context& context, tcp::socket socket, std::unique_ptr<TcpSession> session)
      : context_(context), socket_(std::move(socket)), session_(std::move(session)) {
    error_code ignored;
    socket_.set_option(tcp::no_delay(true), ignored);
  }

  void Start(ConnectionTable& table, const Ip& peer) {
    entry_ = table.Add(peer, Closer());
    if (entry_ != nullptr) Deliver();
  }

 private:
  using Completion = std::function<void(error_code, size_t)>;

  std::function<void()> Closer() {
    return [weak = weak_from_this()] {
      error_code ignored;
      if (const auto self = weak.lock()) self->socket_.close(ignored);
    };
  }

  void Deliver() {
    entry_->BeginCall();
    session_->OnBytes(
        std::exchange(received_, {}), [self = shared_from_this()](TcpSession::NextIo io) {
          asio::post(self->context_,
                     [self, io = std::move(io)]() mutable { self->StartIo(std::move(io)); });
        });
  }

  // Pending operations own the connection. After an error none is left, so the connection is
  // destroyed, and closes its socket.
  Completion Then(void (TcpConnection::*step)()) {
    return [self = shared_from_this(), step](error_code error, size_t /*bytes*/) {
      if (!error) ((*self).*step)();
    };
  }

  void StartIo(TcpSession::NextIo io) {
    io_ = std::move(io);
    entry_->EndCall();
    const bool is_authenticated = session_->IsAuthenticated();
    if (is_authenticated) entry_->Authenticate();
    const Duration limit =
        is_authenticated ? Duration(kIoTimeout) : handshake_deadline_ - SteadyNow();
    timer_.expires_after(io_.read_bytes > 0 ? limit : kLingerTimeout);
    timer_.async_wait([close = Closer()](error_code error) {
      if (!error) close();
    });
    if (io_.output.empty()) return ReadNext();
    asio::async_write(socket_, asio::buffer(io_.output), Then(&TcpConnection::ReadNext));
  }

  void ReadNext() {
    std::string().swap(io_.output);
    if (io_.read_bytes == 0) {
      error_code ignored;
      socket_.shutdown(tcp::socket::shutdown_send, ignored);
      return Drain();
    }
    // The buffer grows as the bytes arrive, whatever size the peer has announced.
    asio::async_read(socket_, asio::dynamic_buffer(received_),
                     asio::transfer_exactly(io_.read_bytes), Then(&TcpConnection::Deliver));
  }

  // Discards input until the peer closes. Closing with unread input would reset the connection, and
  // the peer could lose the final message.
  void Drain() {
    received_.resize(16 * kKiB);
    socket_.async_read_some(asio::buffer(received_), Then(&TcpConnection::Drain));
  }

  asio::io_context& context_;
  tcp::socket socket_;
  asio::steady_timer timer_{context_};
  std::unique_ptr<TcpSession> session_;
  const SteadyTime handshake_deadline_ = SteadyNow() + kHandshakeTimeout;
  std::shared_ptr<ConnectionTable::Entry> entry_;
  TcpSession::NextIo io_;
  std::string received_;
};

class AsioTcpServer final : public TcpServer {
 public:
  // Throws if it cannot listen.
  AsioTcpServer(const Address& address, size_t max_connections, Open open)
      : table_(max_connections), open_(std::move(open)) {
    const auto found = tcp::resolver(context_).resolve(address.host, std::to_string(address.port));
    acceptor_ = tcp::acceptor(context_, found.begin()->endpoint());
    Accept();
    thread_ = std::thread([this] {
      NameThisThread("berth-tcp");
      context_.run();
    });
  }

  ~AsioTcpServer() override {
    // Posted, so that answers that are already queued go first.
    asio::post(context_, [this] { context_.stop(); });
    thread_.join();
  }

 private:
  void Accept() {
    acceptor_.async_accept(peer_, [this](error_code error, tcp::socket socket) {
      if (!error) {
        const Ip peer = Ip::Of(*peer_.data());
        std::make_shared<TcpConnection>(context_, std::move(socket), open_(peer))
            ->Start(table_, peer);
        return Accept();
      }
      pause_.expires_after(kAcceptPause);
      pause_.async_wait([this](error_code /*error*/) { Accept(); });
    });
  }

  ConnectionTable table_;
  Open open_;
  asio::io_context context_{1};
  tcp::acceptor acceptor_{context_};
  tcp::endpoint peer_;
  asio::steady_timer pause_{context_};
  std::thread thread_;
};

}  // namespace

Result<std::unique_ptr<TcpServer>> TcpServer::Start(const Address& address, size_t max_connections,
                                                    Open open) {
  RETURN_IF_ERROR(CheckCanListen(address));
  try {
    return std::make_unique<AsioTcpServer>(address, max_connections, std::move(open));
  } catch (const boost::system::system_error& error) {
    return Error(Code::kAlreadyExists, "cannot listen on {}: {}", address.ToString(),
                 error.code().message());
  }
}

}  // namespace berth
