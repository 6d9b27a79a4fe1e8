#include "api/yarn/permissions.h"

#include "api/yarn/reports.h"

namespace berth::yarn {

Status CheckAllowed(const Context& context, const Caller& caller, std::optional<Verb> verb,
                    const Application& application) {
  if (ActsAs(caller, application.record.user()) ||
      (verb && HasVerb(context.state(), caller, *verb, application.record.queue())))
    return Ok();
  return Error(Code::kPermissionDenied, "{} is another user's", Format(application.id()));
}

Result<Application*> GetAllowedApplication(Context& context, const Caller& caller,
                                           std::optional<Verb> verb, const std::string& text) {
  ASSIGN_OR_RETURN(const wire::ApplicationId id, ParseApplicationId(text));
  ASSIGN_OR_RETURN(Application * application, context.Get(id));
  RETURN_IF_ERROR(CheckAllowed(context, caller, verb, *application));
  return application;
}

std::vector<const Application*> SelectVisible(Context& context,
                                              const wire::ApplicationFilter& filter,
                                              const Caller& caller, const std::string& user) {
  std::vector<const Application*> selected = SelectApplications(context, filter, user);
  std::erase_if(selected, [viewer = ViewerOf(context.state(), caller)](const Application* one) {
    return !viewer.Sees(one->record.user(), one->record.queue());
  });
  return selected;
}

}  // namespace berth::yarn
