// Chooses the nodes of a new reservation.
#pragma once

#include <set>
#include <string>

#include "berth/v1/reservations.pb.h"
#include "model/model.h"

namespace berth {

// The full names of the nodes that the request means, of which there is at least one. `window` is
// the new reservation, without nodes. No window of another name has any of them at the same time.
Result<std::set<std::string>> ChooseNodesToReserve(const Model& model, const Presence& presence,
                                                   const v1::ReserveRequest& request,
                                                   const Window& window);

}  // namespace berth
