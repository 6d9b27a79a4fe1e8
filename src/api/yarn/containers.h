// A container is a job from its grant on. It ends when its job's run does, whatever ends that.
#pragma once

#include "api/yarn/context.h"

namespace berth::yarn {

// It is the master if the application has none yet, and is then launched.
Status MakeContainer(Context& context, Application& application, NodeManager& manager,
                     const Grant& grant, std::pair<Ask::Key, Ask> served);
// Once the applications have been recovered.
void RecoverContainer(Context& context, stored::YarnContainer record);

// It ends at once if nobody can have started it, and otherwise when its NodeManager says so.
void Stop(Context& context, Container& container, int exit_status, std::string_view why);
// It is known not to run.
void Abandon(Context& context, Container& container, int exit_status, std::string_view why);
// A master could not be started. That is a failure if its NodeManager beats again, and a loss if it
// falls silent.
void NoteUnreached(Container& container, std::string_view why);
void NoteSilence(Context& context, NodeId node);
// Stops it after `delay`, unless it starts or ends first.
void StopAfter(Context& context, Container& container, Duration delay, std::string why);

// What its NodeManager says of it.
bool HasStarted(const Context& context, const Container& container);
void NoteStart(Context& context, Container& container);
void NoteEnd(Context& context, Container& container, const wire::ContainerStatus& status);

void OnJobEvent(Context& context, const stored::JobEvent& event);

}  // namespace berth::yarn
