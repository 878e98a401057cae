// The shim, with the density's constants too. Only the evidence needs them, and they take a while to compile.
#include "shim.cpp"

// `propto` is taken as false, and `jacobian` as true.
extern "C" [[gnu::visibility("default")]] int bs_log_density(const bs_model* model, bool, bool, const double* point,
                                                             double* value, char** error) {
  return guarded(error, [&] {
    Workspace& own = workspace();
    Rewind rewind;
    std::vector<double> coordinates(point, point + model->stan.num_params_r__);
    *value = model->stan.log_prob<false, true>(coordinates, own.integers, nullptr);
  });
}
