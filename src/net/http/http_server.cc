#include "net/http/http_server.h"

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <fcntl.h>

#include <mutex>
#include <optional>
#include <set>
#include <thread>

#include "base/limits.h"
#include "base/os/system.h"
#include "base/quantity.h"
#include "base/strings.h"
#include "net/connection_table.h"
#include "net/tls/socket_stream.h"

namespace berth {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

// The time allowed for a request to arrive, and for a whole response to be sent. A streamed
// response has no limit.
constexpr auto kIdleTimeout = std::chrono::seconds(60);
// How long a client that is still sending gets to read a refusal.
constexpr auto kLinger = std::chrono::seconds(5);
constexpr auto kPauseAfterFailedAccept = std::chrono::milliseconds(100);
// Enough for the longest token, and below 64 KiB, at which Beast throws.
constexpr size_t kHeaderBytes = 63 * kKiB;
constexpr size_t kReadAheadBytes = 64 * kKiB;

class Connection;

struct Shared {
  ListenerSettings listening;
  HttpServer::HeaderHandler on_headers;
  ConnectionTable table{listening.max_connections};
  asio::io_context context{1};
  std::set<std::shared_ptr<Connection>> connections;
};

// Forwards calls from any thread to the connection, on the server's thread.
class Exchange final : public HttpExchange, public std::enable_shared_from_this<Exchange> {
 public:
  Exchange(asio::io_context& context, Connection& connection)
      : context_(context), connection_(&connection) {}

  void Respond(HttpResponse response) override;
  void Begin(HttpResponse start) override;
  void Continue(std::string piece, bool is_last) override;
  void Abort() override;

  void Detach() {
    const std::lock_guard lock(mutex_);
    connection_ = nullptr;
  }

 private:
  void Post(std::function<void(Connection&)> task) {
    const std::lock_guard lock(mutex_);
    if (connection_ == nullptr) return;
    asio::post(context_, [self = shared_from_this(), task = std::move(task)] {
      if (self->connection_ != nullptr) task(*self->connection_);
    });
  }

  asio::io_context& context_;
  std::mutex mutex_;
  Connection* connection_;  // Changed only on the connection's thread.
};

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, Shared& shared) : shared_(shared), stream_(std::move(socket)) {
    if (const auto& certificates = shared.listening.certificates)
      stream_.Secure(TlsSession::Accept(socket_.native_handle(), *certificates));
    error_code ignored;
    socket_.set_option(tcp::no_delay(true), ignored);
    socket_.set_option(asio::socket_base::keep_alive(true), ignored);
  }

  void Start(const Ip& peer) {
    entry_ = shared_.table.Add(peer, [this] { Close(); });
    entry_ != nullptr ? ReadHead(kHandshakeTimeout) : Close();
  }

  void ReadHead(Duration limit) {
    parser_.emplace();
    parser_->header_limit(kHeaderBytes);
    parser_->body_limit(UINT64_MAX);  // The real limit is set once the route is known.
    is_head_ = false;
    CloseAfter(limit);
    http::async_read_header(stream_, buffer_, *parser_, AfterRead(&Connection::TakeHead));
  }

  void Respond(const HttpResponse& response) {
    CloseAfter(kIdleTimeout);
    const bool has_body = response.status != 204;
    Send(Head(response,
              has_body ? fmt::format("Content-Length: {}\r\n", response.body.size()) : "") +
             (has_body && !is_head_ ? response.body : ""),
         &Connection::FinishResponse);
  }

  void Begin(const HttpResponse& start) {
    keep_alive_ = keep_alive_ && can_chunk_;
    Send(Head(start, can_chunk_ ? "Transfer-Encoding: chunked\r\n" : "") + Chunk(start.body),
         &Connection::AskForMore);
  }

  void Continue(const std::string& piece, bool is_last) {
    Send(Chunk(piece) + (is_last && can_chunk_ ? "0\r\n\r\n" : ""),
         is_last ? &Connection::FinishResponse : &Connection::AskForMore);
  }

  void Close() {
    const auto self = shared_from_this();
    EndExchange();
    error_code ignored;
    socket_.close(ignored);
    timer_.cancel();
    entry_.reset();
    shared_.connections.erase(self);
  }

 private:
  using Clock = asio::steady_timer::clock_type;
  using Step = void (Connection::*)();
  using Completion = std::function<void(error_code, size_t)>;

  Completion AfterRead(Step next) {
    return [self = shared_from_this(), next](error_code error, size_t /*bytes*/) {
      error ? self->Refuse(error) : ((*self).*next)();
    };
  }

  void Send(std::string bytes, Step next) {
    sending_ = std::move(bytes);
    asio::async_write(stream_, asio::buffer(sending_),
                      [self = shared_from_this(), next](error_code error, size_t /*bytes*/) {
                        std::string().swap(self->sending_);
                        error || !self->socket_.is_open() ? self->Close() : ((*self).*next)();
                      });
  }

  // A later deadline does not reset the timer, which checks `close_at_` when it fires. That saves
  // system calls on every request.
  void CloseAfter(Duration limit) {
    close_at_ = Clock::now() + limit;
    if (!timing_ || close_at_ < timer_.expiry()) SetTimer();
  }

  void SetTimer() {
    timing_ = true;
    timer_.expires_at(close_at_);
    timer_.async_wait([self = shared_from_this()](error_code error) {
      if (error || !self->socket_.is_open()) return;
      self->close_at_ <= Clock::now() ? self->Close() : self->SetTimer();
    });
  }

  void Refuse(error_code error) {
    keep_alive_ = false;
    if (stream_.fault().code() == Code::kInvalidArgument && stream_.is_secure()) {
      stream_.DropTls();
      return Respond({400, "this port has TLS; use https://\n"});
    }
    if (error == http::error::body_limit) {
      return Respond({413, fmt::format("the request is larger than the limit of {}\n",
                                       FormatBytes(accepted_.max_request_bytes))});
    }
    if (error == http::error::header_limit) {
      return Respond({431, fmt::format("the headers are larger than the limit of {}\n",
                                       FormatBytes(kHeaderBytes))});
    }
    const bool malformed =
        error.category() == make_error_code(http::error::bad_method).category() &&
        error != http::error::end_of_stream && error != http::error::partial_message;
    if (!malformed) return Close();
    Respond({400, fmt::format("this is not a valid HTTP request: {}\n", error.message())});
  }

  void TakeHead() {
    const auto& head = parser_->get();
    const auto [path, query] = SplitOnce(head.target(), '?');
    request_ = {std::string(head.method_string()), std::string(path),
                std::string(query.value_or(""))};
    for (const auto& header : head)
      request_.headers[Lower(header.name_string())] = std::string(header.value());
    if (!request_.headers.contains("host")) {
      error_code ignored;
      const tcp::endpoint own = socket_.local_endpoint(ignored);
      request_.headers["host"] = Address{own.address().to_string(), own.port()}.ToString();
    }
    request_.is_secure = stream_.is_secure();
    keep_alive_ = head.keep_alive();
    can_chunk_ = head.version() >= 11;
    is_head_ = head.method() == http::verb::head;
    request_.arrival = SteadyNow();
    CloseAfter(kIdleTimeout);
    CallHeaderHandler();
  }

  void CallHeaderHandler() {
    if (!socket_.is_open()) return;
    auto decision = shared_.on_headers(request_);
    if (const auto* again = std::get_if<HttpServer::RetryLater>(&decision)) {
      const auto pause = std::make_shared<asio::steady_timer>(shared_.context, again->pause);
      return pause->async_wait(
          [self = shared_from_this(), pause](error_code /*error*/) { self->CallHeaderHandler(); });
    }
    if (const auto* response = std::get_if<HttpResponse>(&decision)) {
      keep_alive_ = keep_alive_ && parser_->is_done();
      return Respond(*response);
    }
    accepted_ = std::get<HttpServer::Accepted>(std::move(decision));
    if (accepted_.is_authenticated) entry_->Authenticate();
    if (parser_->content_length().value_or(0) > accepted_.max_request_bytes)
      return Refuse(http::error::body_limit);
    parser_->body_limit(accepted_.max_request_bytes);
    if (parser_->is_done()) return Serve();
    if (Lower(request_.Header("expect")) != "100-continue") return ReadBody();
    Send("HTTP/1.1 100 Continue\r\n\r\n", &Connection::ReadBody);
  }

  void ReadBody() {
    buffer_.reserve(64 * kKiB);  // Beast reads only as much at a time as the buffer holds.
    http::async_read(stream_, buffer_, *parser_, AfterRead(&Connection::Serve));
  }

  void Serve() {
    if (!socket_.is_open()) return;
    close_at_ = Clock::time_point::max();
    request_.body = std::move(parser_->get().body());
    entry_->BeginCall();
    exchange_ = std::make_shared<Exchange>(shared_.context, *this);
    observer_ = std::exchange(accepted_, {}).serve(std::exchange(request_, {}), exchange_);
    WatchClient();
  }

  // Reads from the socket during an exchange. Otherwise a stream with nothing to send would never
  // notice that its client has gone.
  void WatchClient() {
    socket_.async_wait(tcp::socket::wait_read, [self = shared_from_this(),
                                                exchange = exchange_](error_code error) {
      if (self->exchange_ != exchange) return;
      // Any bytes are the start of the client's next request, so keep them.
      const auto room = self->buffer_.prepare(4 * kKiB);
      const auto bytes = error ? std::nullopt : self->stream_.ReadNow(room.data(), room.size());
      if (!bytes) return self->Close();
      self->buffer_.commit(*bytes);
      if (self->buffer_.size() < kReadAheadBytes) self->WatchClient();
    });
  }

  std::string Head(const HttpResponse& response, std::string_view framing) const {
    std::string head =
        fmt::format("HTTP/1.1 {} {}\r\n{}Connection: {}\r\nX-Content-Type-Options: nosniff\r\n",
                    response.status,
                    std::string_view(http::obsolete_reason(http::int_to_status(response.status))),
                    framing, keep_alive_ ? "keep-alive" : "close");
    if (!response.body.empty()) head += fmt::format("Content-Type: {}\r\n", response.content_type);
    for (const auto& [name, value] : response.headers)
      head += fmt::format("{}: {}\r\n", name, value);
    return head + "\r\n";
  }

  std::string Chunk(const std::string& piece) const {
    return can_chunk_ && !piece.empty() ? fmt::format("{:x}\r\n{}\r\n", piece.size(), piece)
                                        : piece;
  }

  void AskForMore() {
    if (observer_.on_written) observer_.on_written();
  }

  void EndExchange() {
    if (exchange_ != nullptr) {
      std::exchange(exchange_, nullptr)->Detach();
      entry_->EndCall();
    }
    if (const auto on_over = std::exchange(observer_, {}).on_over) on_over();
  }

  void FinishResponse() {
    EndExchange();
    if (keep_alive_) return ReadHead(kIdleTimeout);
    stream_.FinishSending();
    CloseAfter(kLinger);
    Drain();
  }

  // Discards input until the client closes. Closing with unread input would reset the connection,
  // and the client could lose the response.
  void Drain() {
    buffer_.clear();
    socket_.async_read_some(buffer_.prepare(64 * kKiB),
                            [self = shared_from_this()](error_code error, size_t /*bytes*/) {
                              error ? self->Close() : self->Drain();
                            });
  }

  Shared& shared_;
  SocketStream stream_;
  tcp::socket& socket_ = stream_.socket();
  asio::steady_timer timer_{shared_.context};
  std::shared_ptr<ConnectionTable::Entry> entry_;  // Null once it is closed.
  boost::beast::flat_buffer buffer_;
  std::optional<http::request_parser<http::string_body>> parser_;
  HttpRequest request_;
  HttpServer::Accepted accepted_;
  std::shared_ptr<Exchange> exchange_;
  HttpExchange::Observer observer_;
  std::string sending_;
  Clock::time_point close_at_;
  bool timing_ = false;
  bool keep_alive_ = false;
  bool can_chunk_ = false;
  bool is_head_ = false;
};

void Exchange::Respond(HttpResponse response) {
  Post([response = std::move(response)](Connection& connection) { connection.Respond(response); });
}

void Exchange::Begin(HttpResponse start) {
  Post([start = std::move(start)](Connection& connection) { connection.Begin(start); });
}

void Exchange::Continue(std::string piece, bool is_last) {
  Post([piece = std::move(piece), is_last](Connection& connection) {
    connection.Continue(piece, is_last);
  });
}

void Exchange::Abort() {
  Post([](Connection& connection) { connection.Close(); });
}

class Server final : public HttpServer {
 public:
  Server(ListenerSettings listening, const Fd& socket, HeaderHandler on_headers)
      : shared_{std::move(listening), std::move(on_headers)} {
    // v6 works for an IPv4 socket too, because Asio takes the family from each address.
    acceptor_.assign(tcp::v6(), fcntl(socket.get(), F_DUPFD_CLOEXEC, 0));
    Accept();
    thread_ = std::thread([this] {
      NameThisThread("berth-http");
      shared_.context.run();
    });
  }

  ~Server() override {
    // Posted, so that replies that are already queued go first.
    asio::post(shared_.context, [this] {
      while (!shared_.connections.empty()) (*shared_.connections.begin())->Close();
      shared_.context.stop();
    });
    thread_.join();
  }

  const Address& address() const override { return shared_.listening.address; }

 private:
  void Accept() {
    acceptor_.async_accept(peer_, [this](error_code error, tcp::socket socket) {
      if (!error) {
        (*shared_.connections.insert(std::make_shared<Connection>(std::move(socket), shared_))
              .first)
            ->Start(Ip::Of(*peer_.data()));
        return Accept();
      }
      pause_.expires_after(kPauseAfterFailedAccept);
      pause_.async_wait([this](error_code /*error*/) { Accept(); });
    });
  }

  Shared shared_;
  tcp::acceptor acceptor_{shared_.context};
  tcp::endpoint peer_;
  asio::steady_timer pause_{shared_.context};
  std::thread thread_;
};

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::Start(const ListenerSettings& listening,
                                                      HeaderHandler on_headers) {
  ListenerSettings found = listening;
  ASSIGN_OR_RETURN(const Fd socket, Listen(found.address));
  return std::make_unique<Server>(std::move(found), socket, std::move(on_headers));
}

}  // namespace berth
