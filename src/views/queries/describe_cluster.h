// Converts queues, nodes and executors to the messages of the native API.
#pragma once

#include <string_view>

#include "berth/v1/api.pb.h"
#include "model/view.h"

namespace berth {

v1::ListQueuesResponse DescribeQueues(const View& view);
// Sorted by executor and name. If `only` is given, as EXECUTOR/NAME, lists just that node.
v1::ListNodesResponse DescribeNodes(const View& view, std::string_view only = "");
// The load of every node in percent, for the web UI's map.
v1::NodeMap MapNodes(const View& view);
v1::ListExecutorsResponse DescribeExecutors(const View& view);
// Fills in the counts of jobs, nodes and resources.
void DescribeCluster(const View& view, v1::ServerStatus& out);

}  // namespace berth
