// Reads the rules that sort failed runs into categories, in Armada's format.
#pragma once

#include "model/jobs/error_categories.h"
#include "text/field.h"

namespace berth {

// Reads the `errorCategories` of an Armada executor's config. The file may be the whole config,
// only that key, or only its value. Errors name the file, the line and the field.
Result<ErrorCategories> ReadErrorCategories(const std::string& name, std::string_view bytes,
                                            IgnoredKeys& ignored);

}  // namespace berth
