#include "api/yarn/native_api.h"

#include <ranges>

#include "api/yarn/permissions.h"
#include "api/yarn/reports.h"
#include "api/yarn/resource_manager/applications.h"
#include "base/strings.h"
#include "base/utf8.h"
#include "model/validation/names.h"
#include "model/validation/queue_rules.h"

namespace berth::yarn {
namespace {

// The list is bounded because it is built on the core's thread.
constexpr size_t kMaxListed = 500;

v1::Application DescribeApplication(Context& context, const Caller& caller,
                                    const Application& application) {
  const wire::ApplicationReport report = Report(context, application, "");
  v1::Application out;
  out.set_id(Format(report.id()));
  out.set_name(ToValidUtf8(report.name()));
  out.set_type(ToValidUtf8(report.type()));
  out.set_user(ToValidUtf8(report.user()));
  out.set_queue(application.record.queue());
  out.set_state(std::string(NameOf(report.state())));
  out.set_final_status(std::string(NameOf(report.final_status())));
  out.set_reason(ToValidUtf8(report.diagnostics()));
  out.set_progress(report.progress() > 0 ? std::min(report.progress(), 1.0F) : 0);
  out.set_submit_time_us(1000 * report.submit_time());
  out.set_end_time_us(1000 * report.finish_time());
  out.set_attempts(application.record.attempts_size());
  out.set_containers(report.usage().containers());
  *out.mutable_allocated() = application.used.ToMessage();
  if (!OriginalTrackingUrlOf(application.current()).empty()) out.set_url(report.tracking_url());
  out.set_may_kill(!application.has_ended() &&
                   CheckAllowed(context, caller, Verb::kCancel, application).ok());
  return out;
}

Result<v1::ListApplicationsResponse> ListFor(Context& context, const Caller& caller,
                                             const v1::ListApplicationsRequest& /*request*/) {
  std::vector<const Application*> visible = SelectVisible(context, {}, caller, caller.user);
  std::ranges::stable_partition(visible, [](const Application* one) { return !one->has_ended(); });
  v1::ListApplicationsResponse list;
  list.set_served(true);
  list.set_total(std::ssize(visible));
  for (const Application* application : visible | std::views::take(kMaxListed))
    *list.add_applications() = DescribeApplication(context, caller, *application);
  return list;
}

Result<v1::KillApplicationResponse> KillFor(Context& context, const Caller& caller,
                                            const v1::KillApplicationRequest& request) {
  RETURN_IF_ERROR(Within("reason", ValidateText(request.reason())));
  ASSIGN_OR_RETURN(Application* const application,
                   GetAllowedApplication(context, caller, Verb::kCancel, request.id()));
  KillApplication(context, *application, caller.user, request.reason());
  return v1::KillApplicationResponse();
}

template <class Request, class Response>
void AddCall(const Dispatcher& dispatcher, Service& service, const char* name,
             Result<Response> (*serve)(Context&, const Caller&, const Request&)) {
  Method& method = service.Unary<Request, Response>(
      name, [dispatcher, serve](Server& /*server*/, const Caller& caller, const Request& request,
                                const Reply<Response>& reply) {
        dispatcher.Run<Response>([=](Context& context) { return serve(context, caller, request); },
                                 reply, request.ByteSizeLong());
      });
  method.needs = Right::kUse;
  method.low_latency = true;
}

}  // namespace

void AddApplicationCalls(const Dispatcher& dispatcher, Service& service) {
  AddCall(dispatcher, service, "ListApplications", ListFor);
  AddCall(dispatcher, service, "KillApplication", KillFor);
}

}  // namespace berth::yarn
