// The one file that includes Asio and Beast, which are slow to compile.
#include "net/http_server.h"

#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/core/tcp_stream.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <boost/beast/http/write.hpp>

#include <thread>

#include "base/system.h"
#include "base/text.h"

namespace berth {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using boost::system::error_code;

constexpr auto kIdleLimit = std::chrono::seconds(60);
constexpr auto kPauseAfterFailedAccept = std::chrono::milliseconds(100);

class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(tcp::socket socket, const HttpServer::Route& route)
      : stream_(std::move(socket)), route_(route) {}

  void Read() {
    request_ = {};
    stream_.expires_after(kIdleLimit);
    http::async_read(stream_, buffer_, request_,
                     [self = shared_from_this()](error_code error, size_t) {
                       if (!error) self->Respond();
                     });
  }

 private:
  void Respond() {
    HttpRequest request{.method = std::string(request_.method_string()),
                        .path = std::string(SplitOnce(request_.target(), '?').before)};
    for (const auto& header : request_) {
      request.headers[Lower(header.name_string())] = std::string(header.value());
    }
    HttpResponse answer = route_(request);
    response_ = {static_cast<http::status>(answer.status), request_.version()};
    response_.keep_alive(request_.keep_alive());
    if (response_.result() != http::status::no_content) {
      response_.set(http::field::content_type, "text/plain; charset=utf-8");
      response_.content_length(answer.text.size());
      if (request_.method() != http::verb::head) response_.body() = std::move(answer.text);
    }
    http::async_write(stream_, response_, [self = shared_from_this()](error_code error, size_t) {
      if (!error && self->response_.keep_alive()) self->Read();
    });
  }

  boost::beast::tcp_stream stream_;
  const HttpServer::Route& route_;
  boost::beast::flat_buffer buffer_;
  http::request<http::string_body> request_;
  http::response<http::string_body> response_;
};

class Server final : public HttpServer {
 public:
  // Throws if it cannot listen.
  Server(Address address, Route route) : address_(std::move(address)), route_(std::move(route)) {
    const auto found =
        tcp::resolver(context_).resolve(address_.host, std::to_string(address_.port));
    acceptor_ = tcp::acceptor(context_, found.begin()->endpoint());
    address_.port = acceptor_.local_endpoint().port();
    Accept();
    thread_ = std::thread([this] {
      NameThisThread("berth-http");
      context_.run();
    });
  }

  ~Server() override {
    context_.stop();
    thread_.join();
  }

  const Address& address() const override { return address_; }

 private:
  void Accept() {
    acceptor_.async_accept([this](error_code error, tcp::socket socket) {
      if (!error) std::make_shared<Connection>(std::move(socket), route_)->Read();
      pause_.expires_after(error ? kPauseAfterFailedAccept : std::chrono::milliseconds(0));
      pause_.async_wait([this](error_code /*error*/) { Accept(); });
    });
  }

  Address address_;
  Route route_;
  asio::io_context context_{1};
  tcp::acceptor acceptor_{context_};
  asio::steady_timer pause_{context_};
  std::thread thread_;
};

}  // namespace

Result<std::unique_ptr<HttpServer>> HttpServer::Start(const Address& address, Route route) {
  RETURN_IF_ERROR(CheckCanListen(address));
  try {
    return std::make_unique<Server>(address, std::move(route));
  } catch (const boost::system::system_error& error) {
    return Error(Code::kAlreadyExists, "cannot listen on {}: {}", address.ToString(),
                 error.code().message());
  }
}

}  // namespace berth
