# uv builds the environment. Where it is absent, it is installed into .tools.
UV := $(shell command -v uv 2>/dev/null || echo .tools/bin/uv)
BIN := .venv/bin
# Tests start many processes, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE
READY := .venv/.ready
THIN := .tools/plugin-alone
ATHERIS := .tools/atheris
PYTHONS := $(foreach version,3.12 3.13 3.14,.tools/python$(version)/bin/python)
NODE_READY := clients/node/node_modules/.ready
NODE := $(if $(shell command -v npm),$(NODE_READY))
GO := $(if $(shell command -v go),,$(if $(shell command -v micromamba),.tools/go/bin/go))
ACTIONLINT := $(if $(shell command -v micromamba),.tools/actionlint/bin/actionlint)
SHELLS := $(if $(shell command -v micromamba),.tools/fish/bin/fish .tools/powershell/bin/pwsh)
AGENTS := .tools/agents/node_modules/.bin
GRPC_SDKS := .tools/grpc-sdks
DOTNET := .tools/dotnet/lib/dotnet
# Tests often wait for a process, so there is one worker more than there are cores.
WORKERS := $(shell expr $$(getconf _NPROCESSORS_ONLN) + 1)

.PHONY: install demo test test-slow test-versions test-clients test-windows lint bench fuzz kills pins

install: $(READY)

demo: $(READY)
	$(BIN)/tracer demo

test: $(READY) $(NODE)
	$(BIN)/pytest -n $(WORKERS) --dist worksteal -m "not slow" $(ARGS)

test-slow: $(READY) $(NODE) $(GO) $(ACTIONLINT) $(SHELLS) $(GRPC_SDKS)/.ready
	PATH="$$PATH:$(abspath .tools/go/bin):$(abspath .tools/actionlint/bin)" UV=$(abspath $(UV)) \
		$(BIN)/pytest -n auto --dist worksteal -m slow $(ARGS)

test-versions: $(READY) $(PYTHONS) .tools/python3.10/bin/python
	$(UV) venv --quiet --clear --python .tools/python3.10/bin/python $(THIN)
	$(UV) pip install --quiet --compile-bytecode --reinstall-package pytest-tracer --python $(THIN) ./clients/python \
		aiohttp grpcio httpx openai pytest-asyncio pytest-recording pytest-socket pytest-xdist requests uvloop
	UV=$(abspath $(UV)) TRACER_PYTHONS="$(abspath $(PYTHONS))" \
		TRACER_PLUGIN_PYTHON=$(abspath $(THIN))/bin/python \
		$(BIN)/pytest -n auto tests/test_versions.py tests/clients/test_pytest*.py $(ARGS)

# Other people's programs run in a network namespace that holds only loopback.
test-clients: $(READY) $(GO) $(AGENTS)/.ready $(DOTNET)/dotnet
	PATH="$(abspath $(AGENTS)):$(abspath $(DOTNET)):$$PATH:$(abspath .tools/go/bin)" \
		TRACER_REQUIRE_TOOLS=1 unshare --net --map-root-user \
		sh -c 'ip link set lo up && exec "$$@"' - $(BIN)/pytest tests/real_clients $(ARGS)

# The quick tests read their own files with the default encoding. The journeys keep Windows' own.
test-windows: $(READY)
	UV=$(abspath $(UV)) tests/windows/wine.sh .tools/windows install
	tests/windows/wine.sh .tools/windows python -m pytest -n 2 tests/windows $(ARGS)
	PYTHONUTF8=1 tests/windows/wine.sh .tools/windows python -m pytest -n 2 --dist worksteal \
		-m "not slow" --ignore tests/windows $(ARGS)

lint: $(READY) $(NODE)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --platform linux
	$(BIN)/mypy --platform darwin --cache-dir .mypy_cache/darwin
	$(BIN)/mypy --platform win32 --cache-dir .mypy_cache/win32
	$(BIN)/lint-imports
	$(if $(NODE),cd clients/node && npm run --silent lint)

bench: $(READY)
	$(BIN)/python -m benchmarks $(ARGS)

fuzz: $(READY) $(ATHERIS)/atheris
	PYTHONPATH=$(ATHERIS) $(BIN)/python -m fuzz $(ARGS)

kills: $(READY)
	$(BIN)/python -m fuzz.kills $(ARGS)

pins: | $(UV)
	$(UV) pip compile --quiet --universal --python-version 3.12 --all-extras --group dev \
		--no-header --no-annotate pyproject.toml -o constraints.txt $(ARGS)

$(READY): pyproject.toml constraints.txt | $(UV)
	$(UV) venv --quiet --allow-existing .venv
	$(UV) pip install --quiet --compile-bytecode --python $(BIN)/python -c constraints.txt \
		-e '.[encryption,otlp]' --group dev
	touch $@

# It is large, and built for few platforms, so it stays out of .venv.
$(ATHERIS)/atheris: | $(READY)
	$(UV) pip install --quiet --python $(BIN)/python --target $(ATHERIS) atheris==3.1.0

# These want older versions of the other SDKs, so they have an environment of their own.
$(GRPC_SDKS)/.ready: tests/over_grpc/requirements.txt | $(READY)
	$(UV) venv --quiet --clear --python $(BIN)/python $(GRPC_SDKS)
	$(UV) pip install --quiet --compile-bytecode --python $(GRPC_SDKS) -r $< -e clients/python
	touch $@

$(NODE_READY): clients/node/package.json
	cd clients/node && npm install --silent --no-audit --no-fund --no-package-lock
	touch $@

$(AGENTS)/.ready: tests/real_clients/package.json
	mkdir -p .tools/agents && cp $< .tools/agents
	cd .tools/agents && npm install --silent --no-audit --no-fund --no-package-lock
	touch $@

$(DOTNET)/dotnet:
	micromamba create --quiet --yes --prefix $(abspath .tools/dotnet) -c conda-forge dotnet-sdk=10.0.401

.tools/python%/bin/python:
	micromamba create --quiet --yes --prefix $(abspath .tools/python$*) -c conda-forge python=$*

.tools/actionlint/bin/actionlint:
	micromamba create --quiet --yes --prefix $(abspath .tools/actionlint) -c conda-forge actionlint=1.7.12

.tools/fish/bin/fish:
	micromamba create --quiet --yes --prefix $(abspath .tools/fish) -c conda-forge fish=4.6.0

.tools/powershell/bin/pwsh:
	micromamba create --quiet --yes --prefix $(abspath .tools/powershell) -c conda-forge powershell=7.6.6

.tools/go/bin/go:
	micromamba create --quiet --yes --prefix $(abspath .tools/go) -c conda-forge go-nocgo

# Run from / so that pyenv does not insist on the Python that .python-version names: any Python 3
# can fetch uv. Debian's Python may lack either pip or venv, so both are tried.
.tools/bin/uv:
	cd / && { python3 -m pip install --quiet --target "$(CURDIR)/.tools" uv \
		|| { python3 -m venv "$(CURDIR)/.tools" && "$(CURDIR)/.tools/bin/pip" install --quiet uv; }; }
