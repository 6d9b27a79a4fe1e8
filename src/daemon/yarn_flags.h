// The flags of the YARN front end.
#pragma once

#include "api/yarn/settings.h"
#include "text/options.h"

namespace berth {

// `serve` and `config hadoop` share these flags. `settings` must outlive the options.
Options YarnOptions(yarn::Settings& settings);

}  // namespace berth
