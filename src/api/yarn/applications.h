// An application's life: its submission, the cap on masters, its attempts and its end.
#pragma once

#include "api/yarn/context.h"

namespace berth::yarn {

Result<wire::NewApplication> NewApplication(Context& context);
// Safe to repeat.
Status Submit(Context& context, wire::Submission submission, const std::string& user);
// Each is recovered, then the containers are, and then the applications are resumed.
void RecoverApplication(Context& context, stored::YarnApplication record);
void ResumeApplications(Context& context);

// These do nothing to an application that has ended. FINISHED spares the master, which exits by
// itself.
void End(Context& context, Application& application, wire::ApplicationState state,
         std::string_view diagnostics);
// Starts another if the application has any left.
void FailAttempt(Context& context, Application& application, std::string_view why, bool counts);

// These refuse an application that has ended. Containers that run keep their queue and priority.
Status Move(Context& context, Application& application, const std::string& queue);
Status SetPriority(Context& context, Application& application, int32_t priority);
Status SetExpiry(Context& context, Application& application, int64_t time_ms);

// For the container of a master.
void LaunchMaster(Context& context, Container& container);
void OnMasterLaunched(Context& context, const Container& container);
void OnMasterEnd(Context& context, Application& application, const wire::ContainerStatus& status);
// Its master has called.
void Hear(Context& context, Application& application);

// Once it has ended and its last container has gone, NodeManagers are told to clean up.
void Settle(Context& context, Application& application);

}  // namespace berth::yarn
