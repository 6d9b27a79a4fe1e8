// A builder with which front ends register their gRPC methods.
#pragma once

#include <string>

#include "server/server.h"

namespace berth {

// Adds the methods of one gRPC service to `services`. A method is for administrators only, until
// Allow or its `needs` says otherwise. The methods refer to the server, and not to this object.
class Service {
 public:
  Service(Server& server, Services& services, std::string name)
      : server_(server), methods_(services.methods), name_(std::move(name)) {}

  // Adds a method whose handler, `serve(server, caller, request, reply)`, may reply later and from
  // any thread.
  template <class Request, class Response, class Serve>
  Method& Unary(const char* name, const Serve& serve) {
    return At(name) = UnaryMethod<Request, Response>(std::bind_front(serve, std::ref(server_)));
  }

  // Adds a method that reads committed state and returns its answer at once. `read` takes the
  // request; in the overloads, also the server and the caller.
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

  // Adds a method that changes state. `change(core, request, author)` runs on the core's thread,
  // and may take the Caller in place of the author's name. `on_full_disk` applies only to
  // administrators; other callers are refused on a full disk.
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
    At(name).low_latency = true;
  }

  template <class Request, class Response>
  Method& Stream(const char* name, OpenedSource<Response> (*open)(Server&, const Caller&,
                                                                  const Request&, const Waker&)) {
    return At(name) = StreamMethod<Request, Response>(std::bind_front(open, std::ref(server_)));
  }

  // Opens methods that have been added to callers who have `right`.
  void Allow(Right right, std::initializer_list<const char*> names) {
    for (const char* name : names) methods_.at(PathOf(name)).needs = right;
  }

  // Runs these methods on the workers that long queries cannot occupy.
  void MarkLowLatency(std::initializer_list<const char*> names) {
    for (const char* name : names) methods_.at(PathOf(name)).low_latency = true;
  }

  Method& At(const char* name) { return methods_[PathOf(name)]; }

 private:
  std::string PathOf(const char* name) const { return fmt::format("/{}/{}", name_, name); }

  Server& server_;
  Methods& methods_;
  std::string name_;
};

}  // namespace berth
