#pragma once

#include <string>

#include "server/server.h"

namespace berth {

// Adds the methods of one gRPC service. Each is for administrators, until it is allowed to others.
class Service {
 public:
  Service(Server& server, Services& services, std::string name)
      : server_(server), methods_(services.methods), name_(std::move(name)) {}

  // `serve(server, caller, request, reply)` replies when it likes.
  template <class Request, class Response, class Serve>
  Method& Unary(const char* name, const Serve& serve) {
    return At(name) = UnaryMethod<Request, Response>(std::bind_front(serve, std::ref(server_)));
  }

  // `read(request)` answers from what is committed.
  template <class Request, class Response, class Read>
  Method& Query(const char* name, const Read& read) {
    return At(name) = UnaryMethod<Request, Response>(
               [read](const Caller& /*caller*/, const Request& request,
                      const Reply<Response>& reply) { reply(read(request)); });
  }

  template <class Request, class Response>
  Method& Query(const char* name, Result<Response> (*read)(Server&, const Request&)) {
    return Query<Request, Response>(name, std::bind_front(read, std::ref(server_)));
  }

  template <class Request, class Response>
  Method& Query(const char* name,
                Result<Response> (*read)(Server&, const Caller&, const Request&)) {
    return Unary<Request, Response>(
        name, [read](Server& server, const Caller& caller, const Request& request,
                     const Reply<Response>& reply) { reply(read(server, caller, request)); });
  }

  // `change(core, request, author)` runs in the core. It may take the Caller in place of the
  // author. `on_full_disk` holds for administrators only.
  template <class Request, class Response, class Change>
  void Command(const char* name, Change change, OnFullDisk on_full_disk = OnFullDisk::kRefuse) {
    At(name) = UnaryMethod<Request, Response>([&engine = server_.engine(), change, on_full_disk](
                                                  const Caller& caller, const Request& request,
                                                  Reply<Response> reply) {
      engine.Run<Response>(
          [=](Core& core) {
            if constexpr (std::is_invocable_v<Change, Core&, const Request&, const Caller&>) {
              return change(core, request, caller);
            } else {
              return std::invoke(change, core, request, caller.user);
            }
          },
          std::move(reply), request.ByteSizeLong(),
          on_full_disk == OnFullDisk::kUseReserve ? ReserveIfAdministrator(caller) : on_full_disk);
    });
    At(name).prompt = true;
  }

  template <class Request, class Response>
  Method& Stream(const char* name, OpenedSource<Response> (*open)(Server&, const Caller&,
                                                                  const Request&, const Waker&)) {
    return At(name) = StreamMethod<Request, Response>(std::bind_front(open, std::ref(server_)));
  }

  void Allow(Right right, std::initializer_list<const char*> names) {
    for (const char* name : names) methods_.at(PathOf(name)).needs = right;
  }

  void MarkPrompt(std::initializer_list<const char*> names) {
    for (const char* name : names) methods_.at(PathOf(name)).prompt = true;
  }

  Method& At(const char* name) { return methods_[PathOf(name)]; }

 private:
  std::string PathOf(const char* name) const { return fmt::format("/{}/{}", name_, name); }

  Server& server_;
  Methods& methods_;
  std::string name_;
};

}  // namespace berth
