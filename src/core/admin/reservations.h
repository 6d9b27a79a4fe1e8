// Commands on operators' reservations and maintenance windows.
#pragma once

#include <string>

#include "berth/v1/reservations.pb.h"
#include "core/recorder.h"

namespace berth {

// An unknown node or queue is kNotFound, a name in use is kAlreadyExists, and a node that is taken
// at that time is kFailedPrecondition. Users and groups are not looked up, because the core may
// never have heard of them.
//
// A replacement keeps the id, and so the jobs, unless it turns a reservation into a maintenance
// window. It is kFailedPrecondition if it drops a subject that a waiting job may rely on.
Result<v1::Reservation> Reserve(Recorder& recorder, const Presence& presence,
                                const v1::ReserveRequest& request, const std::string& author);
// Returns what it removed. Runs go on, and jobs that waited for it may then run anywhere.
Result<v1::Reservation> Unreserve(Recorder& recorder, const std::string& name,
                                  const std::string& author);

// Takes a subject, such as "user:ana", out of every reservation, so that whoever gets the name next
// does not inherit them. One that is then for nobody is removed. Returns whether any named it.
bool DropReservationSubject(Recorder& recorder, const std::string& subject,
                            const std::string& author);

}  // namespace berth
