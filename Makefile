PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test lint docs bench clean

demo: $(VENV)/.plot
	mkdir -p .demo
	$(BIN)/knncli fit sample_data/penguins-train.csv -t species -o .demo/penguins.npz
	$(BIN)/knncli predict .demo/penguins.npz sample_data/penguins-test.csv --proba -o .demo/scored.csv
	head -n 4 .demo/scored.csv
	$(BIN)/knncli evaluate .demo/penguins.npz sample_data/penguins-test.csv --min accuracy=0.9
	$(BIN)/knncli cv sample_data/diabetes.csv -c configs/diabetes-cv.yaml
	$(BIN)/knncli fit sample_data/iris-train.csv -t species -o .demo/iris.npz --quiet
	$(BIN)/knncli plot .demo/iris.npz sample_data/iris-test.csv -o .demo/iris.png

test: $(VENV)/.dev
	$(BIN)/pytest -n auto

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

docs: $(VENV)/.dev
	$(BIN)/python tests/command_reference.py > docs/commands.md

# ONLY=search (or files, scaling, grid, tune, decisions, audit, faults, jobs, cluster) runs one part.
bench: $(VENV)/.dev $(VENV)/.peers
	$(BIN)/python -m benchmarks $(ONLY)

clean:
	rm -rf $(VENV) .demo .bench

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.plot $(VENV)/.dev: $(VENV)/.%: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[$*]"
	touch $@

$(VENV)/.peers: benchmarks/requirements.txt | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --requirement $<
	touch $@
