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
