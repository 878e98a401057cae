set positional-arguments

# List the recipes.
default:
    @just --list

# Run the tests.
test *options:
    cargo test --workspace "$@"

# Run the tests that need CmdStan, Chromium or the public data in ../shared.
test-external:
    cargo test --workspace --tests -- --ignored needs_

# Check formatting, lints and documentation.
lint:
    cargo fmt --all --check
    cargo clippy --workspace --all-targets -- -D warnings
    RUSTDOCFLAGS="-D warnings" cargo doc --workspace --no-deps

# Lint the Python, and test the package; options go to pytest.
python *options:
    .ci/python "$@"

# Lint the R, check the package and run its manual. It needs CMDSTAN, and an R with brms, lintr and testthat.
r:
    .ci/r

# Install the command, the crates and the Python and R packages outside the checkout, and run the manual's examples.
package:
    .ci/package

# Measure what Python adds to a gradient, and to a fit of a large frame.
python-overhead:
    python3 -m venv target/overhead
    target/overhead/bin/pip install --quiet . jax numba pandas polars
    target/overhead/bin/python crates/ububu-py/overhead.py

# Race nutpie and NumPyro's NUTS on centred hierarchical models. It needs Python 3.12 or later.
python-race:
    "${PYTHON:-python3}" -m venv target/python-race
    target/python-race/bin/pip install --quiet '.[arviz,numpyro,pymc]' nutpie
    target/python-race/bin/python crates/ububu-py/against_nuts.py

# Run all that CI runs.
ci:
    .ci/run

# Measure coverage and bias on targets with known answers; see `just calibrate --help`.
calibrate *options:
    cargo run --release -p ububu-tests --bin calibrate -- "$@"

# Measure coverage and refusals on targets drawn afresh from a seed; see `just families --help`.
families *options:
    cargo run --release -p ububu-tests --bin families -- "$@"

# Measure the coverage of the evidence's interval on targets where it is known.
evidence *options:
    cargo run --release -p ububu-tests --bin evidence -- "$@"

# Fit textbook mixed models with each of 100 seeds; see `just textbook --help`. It needs the public data in ../shared.
textbook *options:
    cargo run --release -p ububu-tests --bin textbook -- "$@"

# Run every method on the full double well and lattice, and the other slow checks.
agree:
    cargo test --release -p ububu-tests -- --ignored --skip needs_ --nocapture --test-threads 1

# Run the example job array on a one-node Slurm, with tasks cancelled and requeued. It needs slurm-wlm, munge and root.
slurm profile="release":
    cargo build --workspace --bin ububu --profile {{ quote(profile) }}
    tests/slurm.sh "${CARGO_TARGET_DIR:-target}"/{{ quote(replace(profile, "dev", "debug")) }}/ububu

# Run one benchmark: nuts, scaling, cores, checkpoints, memory, kernels, tables, large or reproduce.
bench name="nuts" *options:
    shift; cargo bench -p ububu-benches --bench {{ quote(name) }} -- "$@"

# Race nuts-rs on the corpus of Stan programs, or on a folder of your own; see `just corpus --help`.
corpus *options:
    cargo bench -p ububu-benches --bench corpus -- "$@"

# Race nuts-rs, NumPyro and BlackJAX, into target/race. UBUBU_PEERS names a venv that already has the peers.
race *options:
    [ -n "${UBUBU_PEERS:-}" ] || { python3 -m venv target/peers && target/peers/bin/pip install --quiet -r benches/peers/requirements.txt; }
    cargo bench -p ububu-benches --bench race -- "$@"
    "${UBUBU_PEERS:-target/peers}/bin/python" benches/peers/race.py target/race

# Measure the manual's figures into docs/results, and draw its plots.
results:
    benches/results.sh

# Time every family and method through the library, the binary and, if it can import ububu, Python.
routes *options:
    cargo build --release -p ububu-cli
    cargo bench -p ububu-benches --bench routes -- --binary "$(realpath "${CARGO_TARGET_DIR:-target}")/release/ububu" "$@"
