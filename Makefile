PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test gpu

demo: .venv/installed
	$(BIN)/burstzoom enhance examples/burst --scale 3 -o results/demo.tif --overwrite --report

test: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/mypy --platform win32
	OMP_NUM_THREADS=1 $(BIN)/pytest -q --numprocesses 2 --dist worksteal

gpu: .venv/installed
	$(BIN)/pytest -q -rs tests/enhancing/test_gpu.py
	$(BIN)/burstzoom bench --dataset large --method lkr

.venv/installed: pyproject.toml constraints.txt
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@
