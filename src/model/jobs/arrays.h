// The members that one submission stands for.
#pragma once

#include <vector>

#include "base/ids.h"
#include "base/status.h"
#include "berth/v1/types.pb.h"

namespace berth {

using IndexRanges = google::protobuf::RepeatedPtrField<v1::IndexRange>;

Status ValidateArray(const IndexRanges& array);

// That of a valid spec, or the one that a whole gang or a table stands for.
IndexRanges ArrayOf(const v1::JobSpec& spec);
// The members of a submission with this valid array; one job if it is empty.
std::vector<JobRange> MembersOf(uint64_t number, const IndexRanges& array);
int64_t CountMembers(const IndexRanges& array);

}  // namespace berth
