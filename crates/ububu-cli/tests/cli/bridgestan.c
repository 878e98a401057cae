// A library with BridgeStan's interface and habits, for one parameter: sigma is lognormal, with the data's `mu`.
// It prints to standard output until it has a callback, and its generated quantity needs a generator.
// Where sigma is over 4 it fails with the message in FAILURE. It crashes once the file that CRASH_AFTER names exists.
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static void (*printer)(const char*, size_t);

static void print(void) {
  if (printer) printer("printed\n", 8);
  else puts("printed");
}

int bs_set_print_callback(void (*callback)(const char*, size_t), char** error) {
  printer = callback;
  return 0;
}

double* bs_model_construct(const char* data, unsigned seed, char** error) {
  double* mu = malloc(sizeof *mu);
  print();
  if (sscanf(data, "{\"mu\": %lf}", mu) == 1) return mu;
  free(mu);
  *error = strdup("variable does not exist; variable name=mu");
  return NULL;
}

void bs_model_destruct(double* mu) { free(mu); }
void bs_free_error_msg(char* error) { free(error); }
const char* bs_model_info(double* mu) { return "Stan C++ Defines:\n\tSTAN_THREADS=" THREADS "\n"; }
const char* bs_param_names(double* mu, bool transformed, bool generated) { return generated ? "sigma,u.1" : "sigma"; }
const char* bs_param_unc_names(double* mu) { return "sigma"; }
int bs_param_unc_num(double* mu) { return 1; }
void bs_rng_destruct(unsigned* rng) { free(rng); }

unsigned* bs_rng_construct(unsigned seed, char** error) {
  unsigned* rng = malloc(sizeof *rng);
  *rng = seed * 2654435761u;
  return rng;
}

int bs_param_constrain(double* mu, bool transformed, bool generated, const double* x, double* values,
                       unsigned* rng, char** error) {
  values[0] = exp(*x);
  if (generated) values[1] = *rng / 4294967296.0;
  return 0;
}

int bs_param_unconstrain_json(double* mu, const char* json, double* x, char** error) {
  double sigma = NAN;
  sscanf(json, "{\"sigma\": %lf}", &sigma);
  *x = log(sigma);
  return 0;
}

int bs_log_density_gradient(double* mu, bool propto, bool jacobian, const double* x, double* value,
                            double* gradient, char** error) {
  print();
  if (getenv("CRASH_AFTER") && access(getenv("CRASH_AFTER"), F_OK) == 0) *(volatile int*)NULL = 0;
  if (getenv("FAILURE") && *x > log(4)) {
    *error = strdup(getenv("FAILURE"));
    return -1;
  }
  *value = -8 * (*x - *mu) * (*x - *mu) - (jacobian ? 0 : *x);
  *gradient = -16 * (*x - *mu) - (jacobian ? 0 : 1);
  return 0;
}
