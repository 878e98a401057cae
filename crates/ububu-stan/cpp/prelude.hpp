// What every model includes. It is precompiled once.
#include <stan/model/model_header.hpp>

#include <cstdint>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <string>
#include <vector>
