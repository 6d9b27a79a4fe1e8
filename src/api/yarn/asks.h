// Asks become demands, and their grants become containers.
#pragma once

#include "api/yarn/context.h"

namespace berth::yarn {

using Rows = google::protobuf::RepeatedPtrField<wire::ResourceRequest>;

// The job that a container of this size is.
v1::JobSpec SpecOf(const Application& application, const wire::Resource& size, bool is_master);

// The size that a container gets for it, or why it can have none in this queue.
Result<wire::Resource> CheckSize(Context& context, const std::string& queue,
                                 const wire::Resource& asked);
Status CheckRows(Context& context, const std::string& queue, const Rows& rows);

// Each row, once checked, replaces the count for its place. Call Demand afterwards.
void SetRows(Application& application, const Rows& rows);

// Brings the application's demands up to date with its asks, and with the nodes. It fails the
// application if its queue refuses them.
void Demand(Context& context, Application& application);
// For a container that its master never got, and so does not ask for anew.
void AskAgain(Context& context, Application& application, const Ask::Key& key, const Ask& served);
// The asks stay.
void Withdraw(Context& context, Application& application);

void TakeGrants(Context& context, std::span<const GrantChange> changes);

}  // namespace berth::yarn
