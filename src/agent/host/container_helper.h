// A run with images has a helper process, because pulling and runc take too long for the keeper.
//
// It pulls, holds what the containers share, and has runc create each one. When runc exits the
// container becomes the keeper's child, and the helper moves it into the run's cgroups before it
// starts. So it is stopped, limited and measured like any process, and the tools count towards no
// job's memory. When the keeper hangs up or dies, the helper removes everything.
#pragma once

namespace berth {

// The whole of such a process. Its stdin is the keeper's socket, and its output is the job's.
void RunContainerHelper();

}  // namespace berth
