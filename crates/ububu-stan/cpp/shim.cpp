// The part of BridgeStan's C interface that ububu calls, around the model that stanc wrote to model.hpp.
//
// It does only what ububu asks of that interface: the data are JSON text and not a path, `propto` and `jacobian`
// are taken as true, and `print` writes nowhere. It adds two things: a failure's status says whether it is a rejection,
// and initial values may leave parameters out. It is C++14, which older releases of CmdStan ask for.

namespace stan {
namespace model {
// Stan's own base class has virtual functions for a dozen forms of the density, and each would be compiled.
template <class Model>
struct plain_base {
  explicit plain_base(std::size_t dim) : num_params_r__(dim) {}
  std::size_t num_params_r__;
};
}  // namespace model

namespace math {
// Nothing would read a `profile` statement's timings, and older releases keep them in a map that threads race for.
template <class Scalar>
struct no_profile {
  no_profile(const char*, profile_map&) {}
};
}  // namespace math
}  // namespace stan

#define profile no_profile
#define model_base_crtp plain_base
#define USING_R  // Leaves out the factory, which needs Stan's base class.
#include "model.hpp"

std::unique_ptr<stan::io::var_context> read_json(const char* text);
std::unique_ptr<stan::io::var_context> read_initial_values(const char* text, const std::vector<std::string>& names,
                                                           const std::vector<std::vector<std::size_t>>& shapes,
                                                           const std::vector<double>& defaults);

namespace {

std::string joined(const std::vector<std::string>& names) {
  std::string text;
  for (const std::string& name : names) text += text.empty() ? name : "," + name;
  return text;
}

// BridgeStan's own status is 0 or -1.
enum Status { SUCCESS = 0, REJECTION = 1, FAULT = 2 };

// Puts any exception's text in `*error`. Stan's samplers take a `std::domain_error`, and nothing else, as a rejection:
// see `update_potential_gradient` in stan/mcmc/hmc/hamiltonians/base_hamiltonian.hpp.
template <class Work>
int guarded(char** error, const Work& work) noexcept {
  try {
    work();
    return SUCCESS;
  } catch (const std::domain_error& exception) {
    if (error) *error = strdup(exception.what());
    return REJECTION;
  } catch (const std::exception& exception) {
    if (error) *error = strdup(exception.what());
  } catch (...) {
    if (error) *error = strdup("an exception of unknown type");
  }
  return FAULT;
}

// One thread's tape and buffers, which keep their memory between calls.
struct Workspace {
  stan::math::ChainableStack tape;
  std::vector<stan::math::var> point;
  std::vector<int> integers;
};

// Empties the tape when a call ends, even if an exception left it nested.
struct Rewind {
  ~Rewind() {
    while (!stan::math::empty_nested()) stan::math::recover_memory_nested();
    stan::math::recover_memory();
  }
};

// Every call starts here. A thread's first use of a thread-local can clobber vector registers in glibc before 2.40,
// which is harmless inside a function call of its own.
[[gnu::noinline]] Workspace& workspace() {
  static thread_local Workspace own;
  return own;
}

}  // namespace

// Steele, Lea and Flood's SplitMix64. Every draw of the generated quantities has its own seed, and Stan's
// generator takes longer to seed than a gradient takes.
struct bs_rng {
  using result_type = std::uint64_t;
  result_type state;

  explicit bs_rng(unsigned seed) : state(seed) { state = (*this)(); }
  static constexpr result_type min() { return 0; }
  static constexpr result_type max() { return ~result_type{0}; }

  result_type operator()() {
    result_type bits = state += 0x9e3779b97f4a7c15;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
    return bits ^ bits >> 31;
  }
};

struct bs_model {
  stan_model stan;
  std::string coordinates;
  // By whether transformed parameters, and then generated quantities, are included.
  std::string names[2][2];
  std::size_t counts[2][2];

  bs_model(const char* data, unsigned seed) : stan(*read_json(data), seed, nullptr) {
    std::vector<std::string> list;
    stan.unconstrained_param_names(list, false, false);
    coordinates = joined(list);
    for (bool transformed : {false, true}) {
      for (bool generated : {false, true}) {
        list.clear();
        stan.constrained_param_names(list, transformed, generated);
        names[transformed][generated] = joined(list);
        counts[transformed][generated] = list.size();
      }
    }
  }
};

#pragma GCC visibility push(default)
extern "C" {

bs_model* bs_model_construct(const char* data, unsigned seed, char** error) {
  bs_model* model = nullptr;
  guarded(error, [&] {
    workspace();
    model = new bs_model(data, seed);
  });
  return model;
}

void bs_model_destruct(bs_model* model) { delete model; }

void bs_free_error_msg(char* error) { std::free(error); }

const char* bs_model_info(const bs_model*) { return "STAN_THREADS=true"; }

const char* bs_param_names(const bs_model* model, bool transformed, bool generated) {
  return model->names[transformed][generated].c_str();
}

const char* bs_param_unc_names(const bs_model* model) { return model->coordinates.c_str(); }

int bs_param_unc_num(const bs_model* model) { return model->stan.num_params_r__; }

bs_rng* bs_rng_construct(unsigned seed, char**) { return new (std::nothrow) bs_rng(seed); }

void bs_rng_destruct(bs_rng* rng) { delete rng; }

int bs_param_constrain(const bs_model* model, bool transformed, bool generated, const double* point,
                       double* values, bs_rng* rng, char** error) {
  return guarded(error, [&] {
    // Solvers use the tape even when no gradient is wanted.
    Workspace& own = workspace();
    Rewind rewind;
    bs_rng unused(0);
    Eigen::Map<const Eigen::VectorXd> in(point, model->stan.num_params_r__);
    Eigen::Map<Eigen::VectorXd> out(values, model->counts[transformed][generated]);
    model->stan.write_array_impl(rng ? *rng : unused, in, own.integers, out, transformed, generated, nullptr);
  });
}

// A parameter that `json` leaves out keeps the value that it has at `point`.
int bs_param_unconstrain_json(const bs_model* model, const char* json, double* point, char** error) {
  std::vector<double> defaults(model->counts[false][false], std::numeric_limits<double>::quiet_NaN());
  // A unit vector has no value at the origin, which matters only if it is left out.
  bs_param_constrain(model, false, false, point, defaults.data(), nullptr, nullptr);
  return guarded(error, [&] {
    std::vector<std::string> names;
    std::vector<std::vector<std::size_t>> shapes;
    model->stan.get_param_names(names, false, false);
    model->stan.get_dims(shapes, false, false);
    std::vector<double> unconstrained(model->stan.num_params_r__);
    model->stan.transform_inits_impl(*read_initial_values(json, names, shapes, defaults), unconstrained, nullptr);
    std::copy(unconstrained.begin(), unconstrained.end(), point);
  });
}

int bs_log_density_gradient(const bs_model* model, bool, bool, const double* point, double* value,
                            double* gradient, char** error) {
  return guarded(error, [&] {
    Workspace& own = workspace();
    Rewind rewind;
    own.point.assign(point, point + model->stan.num_params_r__);
    stan::math::var density = model->stan.log_prob<true, true>(own.point, own.integers, nullptr);
    density.grad();
    *value = density.val();
    for (const stan::math::var& coordinate : own.point) *gradient++ = coordinate.adj();
  });
}

}  // extern "C"
#pragma GCC visibility pop
