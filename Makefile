PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
PORT ?= 8000

.PHONY: install demo test lint benchmark

install: $(VENV)/installed-dev

$(VENV)/installed: pyproject.toml constraints.txt
	@echo "Installing into $(VENV). This takes a few minutes, once."
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[train,postgres]'
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/python -m pip install --quiet -c constraints.txt -e '.[train,postgres,dev]'
	touch $@

node_modules/.package-lock.json: package.json package-lock.json
	npm ci --no-audit --no-fund

demo: $(VENV)/installed
	$(BIN)/tutortrace demo --port $(PORT)

test: install
	$(BIN)/pytest -n 2 --dist loadfile --no-loadscope-reorder

lint: install node_modules/.package-lock.json
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports
	node_modules/.bin/biome ci --error-on-warnings

benchmark: install
	$(BIN)/python -m benchmarks
