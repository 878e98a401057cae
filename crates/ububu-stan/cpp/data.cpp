// Stan's reader of JSON, which is slow to compile and so is built once.
#include <stan/io/json/json_data.hpp>

#include <memory>
#include <sstream>

std::unique_ptr<stan::io::var_context> read_json(const char* text) {
  std::istringstream stream(text);
  return std::make_unique<stan::json::json_data>(stream);
}
