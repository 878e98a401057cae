// Stan's readers of values, which are slow to compile and so are built once.
#include <stan/io/json/json_data.hpp>

#include <stan/io/array_var_context.hpp>
#include <stan/io/chained_var_context.hpp>

#include <algorithm>
#include <memory>
#include <sstream>

using Context = std::unique_ptr<stan::io::var_context>;
using Shape = std::vector<std::size_t>;

Context read_json(const char* text) {
  std::istringstream stream(text);
  return std::make_unique<stan::json::json_data>(stream);
}

namespace {

// The user's values, and defaults for the rest.
class InitialValues : public stan::io::chained_var_context {
  Context given_, defaults_;

 public:
  InitialValues(Context given, Context defaults)
      : chained_var_context(*given, *defaults), given_(std::move(given)), defaults_(std::move(defaults)) {}

  // Only the reader of JSON knows that `[]` can have any empty shape.
  void validate_dims(const std::string& stage, const std::string& name, const std::string& type,
                     const Shape& declared) const override {
    if (given_->contains_r(name)) given_->validate_dims(stage, name, type, declared);
  }
};

}  // namespace

Context read_initial_values(const char* text, const std::vector<std::string>& names, const std::vector<Shape>& shapes,
                            const std::vector<double>& defaults) {
  Context given = read_json(text);
  if (std::none_of(names.begin(), names.end(), [&](const std::string& name) { return given->contains_r(name); })) {
    throw std::invalid_argument("they name no parameter of the program, such as `" + names.at(0) + "`");
  }
  return std::make_unique<InitialValues>(std::move(given),
                                         std::make_unique<stan::io::array_var_context>(names, defaults, shapes));
}
