#pragma once

#include "model/error_categories.h"
#include "net/field.h"

namespace berth {

// Reads the `errorCategories` of an Armada executor's config: alone, under that key, or in the
// whole file. Errors name the file, the line and the field.
Result<ErrorCategories> ReadErrorCategories(const std::string& name, std::string_view bytes,
                                            IgnoredKeys& ignored);

}  // namespace berth
