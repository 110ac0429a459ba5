PYTHON_VERSION := $(shell cat .python-version)
VERSION_CHECK := -c 'import sys; sys.exit(not sys.version.startswith("$(PYTHON_VERSION)."))'
BIN := .venv/bin
# The name includes the version, so that a .venv of another Python is out of date.
INSTALLED := .venv/installed-$(PYTHON_VERSION)

# The first interpreter of that version: on the PATH, or else one that uv has or can download.
PYTHON ?= $(shell \
	for name in python$(PYTHON_VERSION) python3; do $$name $(VERSION_CHECK) 2>/dev/null && echo $$name && exit; done; \
	command -v uv >/dev/null && uv python install --no-bin $(PYTHON_VERSION) >&2 && uv python find --system $(PYTHON_VERSION))

.PHONY: install demo test test-cluster lint create-venv

install: $(INSTALLED)

$(INSTALLED): pyproject.toml
	@$(BIN)/python $(VERSION_CHECK) 2>/dev/null || $(MAKE) --no-print-directory create-venv
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@

create-venv:
	@python='$(PYTHON)'; "$$python" $(VERSION_CHECK) 2>/dev/null || \
		{ echo "augray needs Python $(PYTHON_VERSION). Install it, or install uv (pipx install uv), which downloads it." >&2; exit 1; }; \
		"$$python" -m venv --clear .venv

demo: $(INSTALLED)
	$(BIN)/python sweeps/digits.py runs/digits-images
	$(BIN)/augray run sweeps/digits.yaml --data runs/digits-images --out runs/digits

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

test: lint
	$(BIN)/pytest --numprocesses 2 --dist loadgroup

# Several Ray nodes, S3, sshd and `ray up`, in a network of their own. Needs root on Linux.
test-cluster: $(INSTALLED)
	tests/cluster/isolated $(BIN)/pytest -m cluster tests/cluster
