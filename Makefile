# Python 3.12 gets the newest JAX and OMECO; 3.11 works too. Choose another with PYTHON=...
PYENV_312 := $(lastword $(wildcard $(shell pyenv root 2>/dev/null)/versions/3.12*/bin/python))
PYTHON ?= $(or $(PYENV_312),$(shell command -v python3.12),python3)
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-cluster test-frameworks lint

demo: $(VENV)/installed
	$(BIN)/tc-optimize examples/ising_vqe.py --budget 170 --html

test: $(VENV)/installed
	$(BIN)/pytest -q -n 2 --dist loadfile

# Apart from `make test`, since Ray must start in a network namespace of its own. ONLY=... is pytest's -k.
ISOLATED := unshare --net --map-root-user --pid --kill-child --mount-proc
test-cluster: $(VENV)/installed
	@if why=$$($(ISOLATED) ip link set lo up 2>&1); then \
		$(BIN)/python -m pip install --quiet --compile --editable ".[ray]" && \
		OUTER_NETWORK=$$(readlink /proc/self/ns/net) $(ISOLATED) \
			sh -c 'ip link set lo up && $(BIN)/pytest -q tests/two_nodes.py -k "$(ONLY)"'; \
	else echo "Skipped the cluster tests, since no network namespace can be made here: $$why"; fi

# Apart from `make test`, since the two take gigabytes. TORCH=torch==VERSION picks a build.
test-frameworks: $(VENV)/installed
	$(BIN)/python -m pip install --quiet --compile $(TORCH) --editable ".[tensorflow,torch]"
	$(BIN)/pytest -q tests/test_backend_frameworks.py

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy -p tc_optimize

# With bytecode, since every trial imports JAX and TensorCircuit anew.
$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet --compile --editable ".[dev]"
	touch $@
