CONDA ?= $(shell command -v micromamba || command -v mamba || command -v conda)
BUDGET ?= 90
DEMO_FLAGS ?= -fno-asynchronous-unwind-tables

BIN := .conda/bin
LLVM23 ?= $(CURDIR)/.conda-llvm23
export PATH := $(CURDIR)/$(BIN):$(PATH)

.PHONY: env demo lint check test test-llvm23 reference lab

env: .conda/.package-stamp

# The prefix is absolute, because some versions of mamba read a relative one as an environment's name.
.conda/.tools-stamp: environment.yml
	@test -n "$(CONDA)" || { echo "make env needs micromamba, mamba or conda on PATH" >&2; exit 1; }
	CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
		"$(CONDA)" env $(if $(wildcard .conda/conda-meta),update,create) -q -p "$(CURDIR)/.conda" -f environment.yml
	touch $@

.conda/.package-stamp: .conda/.tools-stamp pyproject.toml
	$(BIN)/python -m pip install -q -e '.[dev,lab]'
	$(BIN)/python -m compileall -q heuristics
	touch $@

# It starts afresh, since a run that older code made cannot be resumed. The model never sees the last two programs.
# The programs are C, and are built without unwind tables. With them, the smallest total has more code and smaller tables.
demo: env
	rm -rf runs/demo
	$(BIN)/heuristics search samples/codec samples/geometry samples/json \
		--strategy each --budget $(BUDGET) --out runs/demo/search -- $(DEMO_FLAGS)
	$(BIN)/heuristics train runs/demo/search --out runs/demo/model.json
	$(BIN)/heuristics evaluate samples/containers samples/vm --model runs/demo/model.json -- $(DEMO_FLAGS)

lint: env
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports

check: lint
	$(BIN)/pytest -n auto -q -m "not slow"

test: lint test-llvm23
	$(BIN)/pytest -n auto
	@set -e; out=$$(mktemp -d); trap 'rm -rf "$$out"' EXIT; \
	for notebook in $(wildcard notebooks/*.ipynb); do \
		echo "papermill $$notebook"; \
		$(BIN)/papermill "$$notebook" "$$out/quick.ipynb" -p QUICK True --cwd notebooks \
			--no-progress-bar --log-level WARNING; \
	done

# conda-forge has no lld 23, so LLVM 23 cannot be the main environment.
$(LLVM23)/bin/clang++:
	"$(CONDA)" create -y -q -p "$(LLVM23)" --override-channels -c conda-forge clang=23.1.3 clangxx=23.1.3

# The tests that read or rewrite IR, or that name LLVM's passes, options and attributes, without the slowest few
# and those that need lld or llvm-profdata of the same version.
test-llvm23: env $(LLVM23)/bin/clang++
	HEURISTICS_CLANG="$(LLVM23)/bin/clang" $(BIN)/pytest -n auto -q \
		-k "not (lto or LinkComparer or test_link_ or test_a_link_ or compact or ledger or (weakens and O3))" \
		--ignore-glob='*profile*' --ignore=tests/decisions/test_goal.py \
		--ignore=tests/compiling/test_deferred_inlining.py --ignore=tests/compiling/test_uninlined_link.py \
		--ignore=tests/transforms/test_frame_slots.py --ignore=tests/transforms/test_value_barriers.py \
		tests/llvm/binding tests/llvm/test_loops.py tests/analysis tests/compiling tests/decisions tests/transforms \
		tests/measurement/test_slicing.py tests/launcher/test_stock.py tests/test_doctor.py

reference: env
	$(BIN)/python docs/generate_reference.py

# The root directory is the checkout, so that links to the manual resolve. .jupyter/ makes Markdown open rendered.
lab: env
	$(BIN)/jupyter lab --ServerApp.root_dir="$(CURDIR)" --LabApp.app_settings_dir="$(CURDIR)/.jupyter" \
		--LabApp.default_url=/lab/tree/notebooks/README.md $(LAB_FLAGS)
