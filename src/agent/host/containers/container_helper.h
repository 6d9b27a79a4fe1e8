// The container helper. Each run with images has one such process, because pulling images and
// calling runc are too slow for the keeper's loop.
//
// The helper pulls the images, holds the namespaces and mounts that the containers share, and has
// runc create each container. When runc exits, the container becomes a child of the keeper, and the
// helper moves it into the run's cgroups before starting it. So a container is stopped, limited and
// measured like any other process, and the tools count towards no job's memory. When the keeper
// closes its socket or dies, the helper removes everything.
#pragma once

namespace berth {

// The helper's main function. Its stdin is the socket to the keeper, and its stdout and stderr are
// the job's.
void RunContainerHelper();

}  // namespace berth
