// The configuration (*-site.xml) that Hadoop's programs need in order to use a berth server.
#pragma once

#include <map>
#include <string>

#include "berth/v1/api.pb.h"

namespace berth::hadoop {

using Properties = std::map<std::string, std::string>;

// The properties that give the addresses of the services.
Properties AddressesOf(const v1::HadoopSite& site);
// The addresses, plus the settings that NodeManagers and MapReduce need.
Properties PropertiesOf(const v1::HadoopSite& site);

// Returns the contents of the site files, keyed by file name. Each property goes to the file in
// which Hadoop customarily keeps it.
std::map<std::string, std::string> SiteFiles(const Properties& properties);

}  // namespace berth::hadoop
