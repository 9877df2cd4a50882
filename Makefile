# Each target sets up .venv by itself. `make run ARGS=--no-supervisor` and `make test ARGS="-k pid"` pass flags on.
PYTHON ?= python3
BIN := .venv/$(if $(filter Windows_NT,$(OS)),Scripts,bin)
PIP := $(BIN)/python -m pip --disable-pip-version-check

.PHONY: run test soak lint install-check wheel-check reference bench constraints

run: .venv/.has-run
	@exec $(BIN)/python -m exotherm up --scenario demo --mode auto $(ARGS)

# The tests start hundreds of processes, and each would compile the source again where bytecode is switched off.
test: export PYTHONDONTWRITEBYTECODE =
test: .venv/.has-dev
	$(BIN)/python -m tests.warm_up
	$(BIN)/python -m pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

soak: .venv/.has-dev
	$(BIN)/python -m tests.soak $(ARGS)

lint: .venv/.has-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

install-check: .venv/.has-dev
	$(BIN)/python .ci/install_check.py $(ARGS)

wheel-check: $(BIN)/uv
	$(BIN)/python .ci/wheel_check.py

reference: .venv/.has-dev
	$(BIN)/python -m tests.docs.reference
	$(BIN)/python -m tests.docs.plant_schema
	$(BIN)/python -m exotherm.dashboards.generate

bench: .venv/.has-dev
	@failed=0; for script in benchmarks/[!_]*.py; do \
		echo "== $$script"; $(BIN)/python $$script || failed=1; \
	done; exit $$failed

# Keeps the pins that still fit; ARGS=--upgrade moves them all.
constraints: $(BIN)/uv
	$(BIN)/uv pip compile pyproject.toml --extra dev --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make constraints" --quiet --output-file constraints.txt $(ARGS)
	$(BIN)/python .ci/wheel_check.py

$(BIN)/uv: | .venv/.has-dev
	$(PIP) install --quiet uv

# An environment that was made by hand, and has all that is needed, is left as it is.
.venv/.has-dev: EXTRAS := [dev]
.venv/.has-run .venv/.has-dev: pyproject.toml constraints.txt
	@$(BIN)/python -c "" 2>/dev/null || $(PYTHON) -m venv --clear .venv
	@$(PIP) --version >/dev/null 2>&1 || $(BIN)/python -m ensurepip >/dev/null
	@if [ -e $@ ] || ! $(PIP) install --dry-run --no-index "exotherm$(EXTRAS)" >/dev/null 2>&1; then \
		echo "Installing into .venv; the first time takes a minute or two."; \
		$(PIP) install --quiet --constraint constraints.txt --editable ".$(EXTRAS)"; \
	fi
	@touch $@

# grafana-client replaces urllib3 where it is installed, so its test loads it from a folder of its own.
.venv/grafana-client: | .venv/.has-dev
	$(PIP) install --quiet --target $@ "grafana-client==5.1.4"

.venv-examples/.has-all: examples/agents/requirements.txt
	$(PYTHON) -m venv .venv-examples/
	.venv-examples/$(notdir $(BIN))/python -m pip install --quiet --requirement $<
	@touch $@
