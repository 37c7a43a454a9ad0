# Python 3.12 gets the newest JAX and OMECO; 3.11 works too. Choose another with PYTHON=...
PYENV_312 := $(lastword $(wildcard $(shell pyenv root 2>/dev/null)/versions/3.12*/bin/python))
PYTHON ?= $(or $(PYENV_312),$(shell command -v python3.12),python3)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-quick test-oldest test-cluster test-frameworks lint test-sanitized

demo: $(VENV)/installed
	$(BIN)/tc-optimize examples/heisenberg_vqe.py --budget 160 --html

test: $(VENV)/installed
	$(BIN)/pytest -q -n 2 --dist loadfile

# What runs no circuit: the search's decisions, specs, statistics, source analysis and `review`.
QUICK := test_imports.py analysis/test_source.py review/test_review.py probes/test_statistics.py probes/test_trials.py \
	skill/test_search.py skill/test_spec_search.py skill/test_specs.py skill/test_size_ladder.py skill/test_assistant_output.py
test-quick: $(VENV)/installed
	$(BIN)/pytest -q $(addprefix tests/,$(QUICK))

# The harness and the runtime on the oldest versions that they support. Choose the Python with PYTHON_310=...
PYENV_310 := $(lastword $(wildcard $(shell pyenv root 2>/dev/null)/versions/3.10*/bin/python))
PYTHON_310 ?= $(or $(PYENV_310),python3.10)
OLDEST ?= .venv-oldest
test-oldest: $(VENV)/installed $(OLDEST)/installed
	PYTHONPATH=src $(OLDEST)/bin/python -m pytest -q -W ignore::DeprecationWarning tests/oldest/runtime.py
	PYTHONPATH=src $(OLDEST)/bin/python -m pytest -q -W ignore::DeprecationWarning \
		tests/runtime/test_exact_mps.py tests/runtime/test_matrix_product_state.py
	OLDEST_PYTHON=$(abspath $(OLDEST))/bin/python $(BIN)/pytest -q tests/oldest/main_job.py

$(OLDEST)/installed:
	@$(PYTHON_310) -c 'import sys; sys.exit(sys.version_info[:2] != (3, 10))' 2>/dev/null || { \
		echo "test-oldest needs Python 3.10, and $(PYTHON_310) is none. Install it, or name it with PYTHON_310=PATH."; \
		exit 1; }
	$(PYTHON_310) -m venv $(OLDEST)
	$(OLDEST)/bin/python -m pip install --quiet --compile jax==0.6.2 tensorcircuit-ng==1.4.0 'numpy==1.26.*' optax pytest
	touch $@

# Apart from `make test`, since Ray must start in a network namespace of its own. ONLY=... is pytest's -k.
ISOLATED := unshare --net --map-root-user --pid --kill-child --mount-proc
test-cluster: $(VENV)/installed
	@if why=$$($(ISOLATED) ip link set lo up 2>&1); then \
		$(BIN)/python -m pip install --quiet --compile --editable ".[ray]" && \
		OUTER_NETWORK=$$(readlink /proc/self/ns/net) $(ISOLATED) \
			sh -c 'ip link set lo up && $(BIN)/pytest -q tests/probes/ray_two_nodes.py -k "$(ONLY)"'; \
	else echo "Skipped the cluster tests, since no network namespace can be made here: $$why"; fi

# Apart from `make test`, since the two take gigabytes. TORCH=torch==VERSION picks a build.
test-frameworks: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --compile $(TORCH) --editable ".[tensorflow,torch]"
	$(BIN)/pytest -q tests/rules/test_backend_frameworks.py

# The C++ library comes with the sanitizer, since that must find its exception handling when it starts.
test-sanitized: $(VENV)/installed
	LD_PRELOAD="$$(g++ -print-file-name=libasan.so) $$(g++ -print-file-name=libstdc++.so)" ASAN_OPTIONS=detect_leaks=0 \
		TC_RUNTIME_CXXFLAGS="-g -fsanitize=address" $(BIN)/pytest -q tests/runtime/test_native_engine.py

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p tc_optimize
	$(BIN)/lint-imports --no-cache

# With bytecode, since every trial imports JAX and TensorCircuit anew.
$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --compile --editable ".[dev]"
	touch $@
