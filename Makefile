# Every target works in a virtual environment of its own making.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: native

native:
	@mkdir -p build
	flock build/lock sh -c 'PATH=$(abspath $(BIN)):$$PATH; \
	  cmake -S . -B build/native -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS=-g1 \
	    -DPython_EXECUTABLE=$(abspath $(BIN))/python -Dpybind11_DIR=$$(pybind11-config --cmakedir) >/dev/null && \
	  cmake --build build/native -j2 && cp --remove-destination build/native/_core*.so python/filmstrip/'

.PHONY: fuzz-mp4
fuzz-mp4:
	$(BIN)/pip install --quiet atheris
	@mkdir -p build
	PYTHONPATH=tests $(BIN)/python tests/fuzz/fuzz_mp4.py -max_total_time=60 -artifact_prefix=build/
