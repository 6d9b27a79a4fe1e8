// What Hadoop's programs must be told in order to use a server.
#pragma once

#include <map>
#include <string>

#include "berth/v1/api.pb.h"

namespace berth::hadoop {

using Properties = std::map<std::string, std::string>;

// Only where things are.
Properties AddressesOf(const v1::HadoopSite& site);
// Those, and what NodeManagers and MapReduce need besides.
Properties PropertiesOf(const v1::HadoopSite& site);

// By the files' names. Each property goes to the one that Hadoop keeps it in.
std::map<std::string, std::string> SiteFiles(const Properties& properties);

}  // namespace berth::hadoop
