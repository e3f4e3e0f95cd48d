# Each target does its own set-up, from Python 3.9 or later with pip.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
APP := dist/symbolize.pyz

.PHONY: demo test lint app bench fuzz proto clean

demo:
	@$(PYTHON) tools/demo.py

test: $(VENV)/.test app
	$(BIN)/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal $(PYTEST_ARGS)

lint: $(VENV)/.lint
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache
	npx --yes @biomejs/biome@2.6.11 ci --error-on-warnings

app:
	@mkdir -p dist
	$(PYTHON) build.py --app-only -o $(APP)

bench: $(VENV)/.test
	$(BIN)/python -m benchmarks $(BENCH_ARGS)

fuzz: $(VENV)/.fuzz
	$(BIN)/python tools/fuzz.py $(FUZZ_ARGS)

# In an environment of its own: the generator must be no newer than the vendored protobuf.
proto:
	$(PYTHON) -m venv .work/protoc
	.work/protoc/bin/pip install --quiet grpcio-tools==1.76.0
	.work/protoc/bin/python -m grpc_tools.protoc -I. --python_out=. --pyi_out=. \
		symbolize_app/profile/profile.proto

clean:
	rm -rf $(VENV) .work dist

# One stamp for each of pyproject.toml's extras. Apple's pip is too old for editable installs.
$(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/python -m pip install --quiet 'pip>=22'
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)
