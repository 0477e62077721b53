# uv finds or fetches a Python that works. If uv is missing, PYTHON fetches it into .tools.
PYTHON ?= python3
UV := $(or $(shell command -v uv),.tools/bin/uv)
# Never a sync, which would put the locked PyTorch in place of the one that was chosen.
RUN := $(abspath $(UV)) run --no-sync

.PHONY: demo install develop check test lint reference vendor

demo: install
	.venv/bin/corrie demo

# make install EXTRAS="notebooks images" TORCH=cu126
install: $(UV)
	UV=$(UV) deploy/install.sh --no-dev $(addprefix --extra=,$(EXTRAS))
	$(UV) pip install --python .venv --no-deps --editable .

# Every extra, and the tools. With UV_NO_SYNC set, the environment is taken as it is.
develop: $(UV)
ifndef UV_NO_SYNC
	UV=$(UV) deploy/install.sh --all-extras
	$(UV) pip install --python .venv --no-deps --editable .
endif

check: lint
	$(RUN) pytest -n 2 -q -m "not integration" $(ARGS)

# Without reordering, which would leave the files of few, long tests to one worker at the end.
test: develop
	$(RUN) pytest -n 2 --dist loadfile --no-loadscope-reorder $(ARGS)

lint: develop
	$(RUN) ruff check
	$(RUN) ruff format --check
	$(RUN) mypy
	$(RUN) lint-imports

# After an addition to the interface: extends its snapshot, and rewrites docs/reference.
reference: develop
	cd tests && $(RUN) python -m release.reference

# After a change in services/console_vendor. The bundles are committed, so an install needs no npm.
vendor:
	cd services/console_vendor && npm ci && node build.js

.tools/bin/uv:
	$(PYTHON) -m venv .tools
	.tools/bin/python -m pip install --quiet "uv==0.13.15"
