#pragma once

#include "api/yarn/settings.h"
#include "base/options.h"

namespace berth::cli {

// What `serve` and `config hadoop` share. The settings must outlive them.
Options YarnOptions(yarn::Settings& settings);

}  // namespace berth::cli
