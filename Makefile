PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-kerascv lint wheel

demo: $(VENV)/installed
	$(BIN)/tfmedseg demo

test: $(VENV)/installed
	$(BIN)/pytest -n 2 --dist loadscope

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

wheel: $(VENV)/installed
	$(BIN)/python -m build --wheel

$(VENV)/installed: setup.cfg
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

# KerasCV needs an older Keras. Its environment adds only that, and borrows the rest.
SITE := -c "import site; print(site.getsitepackages()[0])"

test-kerascv: $(VENV)-kerascv/installed
	$(VENV)-kerascv/bin/python -m pytest tests/kerascv

$(VENV)-kerascv/installed: $(VENV)/installed
	$(BIN)/python -m venv $(@D)
	echo "import site; site.addsitedir('$$($(BIN)/python $(SITE))')" > "$$($(@D)/bin/python $(SITE))/main.pth"
	$(@D)/bin/pip install --quiet "keras<3.16" "keras-cv>=0.9"
	touch $@
