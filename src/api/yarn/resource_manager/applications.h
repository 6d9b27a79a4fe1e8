// The life cycle of an application: its submission, its attempts and its end.
#pragma once

#include "api/yarn/resource_manager/context.h"

namespace berth::yarn {

// Hands out the next application id, with the size of the largest container that can be had.
Result<wire::NewApplication> NewApplication(Context& context);
// Validates and stores an application, and starts its first attempt. The id must come from
// NewApplication. Repeating a submission under the same user succeeds and changes nothing.
Status SubmitApplication(Context& context, wire::Submission submission, const std::string& user);
// Recovery calls RecoverApplication for each application, then RecoverContainer for each container,
// and then ResumeApplications once.
void RecoverApplication(Context& context, stored::YarnApplication record);
void ResumeApplications(Context& context);

// Ends the application in `state`, which is FINISHED, FAILED or KILLED, and stops its containers.
// With FINISHED the ApplicationMaster is given time to exit by itself. Does nothing if the
// application has already ended.
void EndApplication(Context& context, Application& application, wire::ApplicationState state,
                    std::string_view diagnostics);
// Ends the application as KILLED, with diagnostics that name `user` and give `remark`.
void KillApplication(Context& context, Application& application, const std::string& user,
                     std::string_view remark);
// Ends the current attempt, and starts another if the application has any left. Otherwise the
// application fails. `counts` says whether this failure counts towards the maximum number of
// attempts. Does nothing if the application has already ended.
void FailAttempt(Context& context, Application& application, std::string_view why, bool counts);

// These fail if the application has ended. Running containers keep their queue and priority.
Status MoveApplication(Context& context, Application& application, const std::string& queue);
Status SetPriority(Context& context, Application& application, int32_t priority);
Status SetExpiry(Context& context, Application& application, int64_t time_ms);
// `time` is as Hadoop writes it: "2026-03-01T14:00:05.250+0000".
Status SetExpiry(Context& context, Application& application, const std::string& time);

// Makes `container` the ApplicationMaster of the current attempt, and queues the call that starts
// it. The call is made once the current batch has been committed.
void LaunchMaster(Context& context, Container& container);
// Called when a NodeManager first reports the ApplicationMaster's container.
void OnMasterLaunched(Context& context, const Container& container);
// Called when the current ApplicationMaster's container ends before the application has.
void OnMasterEnd(Context& context, Application& application, const wire::ContainerStatus& status);
// Restarts the timer that fails the attempt if its ApplicationMaster makes no call for 15 minutes.
void ResetAmLiveness(Context& context, Application& application);

// For an application that has ended. If it has no containers left, tells the NodeManagers to clean
// up its files, and deletes the oldest completed applications beyond the last 1,000.
void CleanUpIfDone(Context& context, Application& application);

}  // namespace berth::yarn
