# The targets work in a virtual environment of their own making. CONTRIBUTING.md lists them.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CPP_FILES := $(shell find csrc tests benchmarks -name '*.cpp' -o -name '*.h' -o -name '*.cu')
CORE_FILES := $(filter csrc/%,$(CPP_FILES)) CMakeLists.txt packaging/kernels.cmake packaging/kernels.py

.PHONY: demo test test-all test-oldest lint format native soak asan tsan fuzz fuzz-hevc fuzz-decoder fuzz-mp4
.PHONY: fuzz-lossless check-aarch64 check-macos check-packages wheels gpu-check gpu-wheels warp-instructions

demo: $(VENV)/.has-demo
	$(BIN)/python examples/demo.py demo

test test-oldest: SELECTION = -m 'not slow'
test test-all: $(VENV)/.has-test
	$(BIN)/python -m pytest --numprocesses 2 --dist loadfile $(SELECTION) $(PYTEST_ARGS)

# The lowest version that pyproject.toml allows of each dependency, and test tools that fit those.
OLDEST := build/oldest
USER_EXTRAS := accelerate benzina dask http s3 timm transformers
test-oldest: | $(BIN)/python
	$(BIN)/python -m pip install --quiet uv
	$(BIN)/uv venv --quiet --seed --allow-existing --python $(BIN)/python $(OLDEST)
	$(BIN)/uv pip compile --python $(BIN)/python --resolution lowest-direct --no-deps \
	  --only-binary :all: $(USER_EXTRAS:%=--extra %) pyproject.toml > $(OLDEST)/lowest.txt
	$(BIN)/uv pip install --python $(OLDEST) --constraints $(OLDEST)/lowest.txt --editable '.[test]'
	$(OLDEST)/bin/python -m pytest --numprocesses 2 --dist loadfile $(SELECTION) $(PYTEST_ARGS)

lint: $(VENV)/.has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	@$(BIN)/clang-format --dry-run --Werror $(CPP_FILES) && echo "clang-format: no changes"

format: $(VENV)/.has-test
	$(BIN)/ruff check --fix-only
	$(BIN)/ruff format
	$(BIN)/clang-format -i $(CPP_FILES)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Installs the checkout in place, with one of its extras; and again when the core has changed.
$(VENV)/.has-%: pyproject.toml $(CORE_FILES) | $(BIN)/python
	$(BIN)/python -m pip install --editable '.[$*]'
	@touch $@

# Compiles only what has changed in the core, where the rule above compiles all of it.
native: | $(BIN)/python build/compiler
	$(BIN)/python -m pip install --quiet scikit-build-core pybind11 cmake ninja
	PYTHONPATH=$(CURDIR)/build/compiler \
	  $(BIN)/python -m pip install --quiet --no-build-isolation --no-deps -Cbuild-dir=build/core -e .
	@touch -c $(VENV)/.has-demo $(VENV)/.has-test

# The kernels' compiler, as in pyproject.toml. In the environment it could displace torch's own.
build/compiler: | $(BIN)/python
	$(BIN)/python -m pip install --quiet --target $@ 'nvidia-cuda-nvrtc-cu12==12.9.*'

warp-instructions: $(VENV)/.has-benchmarks | build/compiler
	PYTHONPATH=build/compiler:packaging:benchmarks $(BIN)/python -m warp_instructions

soak: $(VENV)/.has-test
	FILMSTRIP_SOAK=200000 $(BIN)/python -m pytest tests/loader/test_soak.py

# Python is not instrumented, so the sanitizer is preloaded, with libstdc++ for its hooks on
# exceptions. `-S` keeps the editable install from shadowing the instrumented core. GCC 12's hook on
# thread-local storage can take a heap pointer for a block's size and abort, so it is off.
asan: SANITIZERS = address,undefined
tsan: SANITIZERS = thread
asan tsan: $(VENV)/.has-test
	$(BIN)/python -m pip install --quiet --upgrade --no-deps --target build/$@ . \
	  -Ccmake.define.FILMSTRIP_SANITIZE=$(SANITIZERS) -Ccmake.build-type=Debug -Cinstall.strip=false
	PYTHONPATH=$(CURDIR)/build/$@:$$(echo $(abspath $(VENV))/lib/python3*/site-packages) OMP_NUM_THREADS=1 \
	  ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1:quarantine_size_mb=4 \
	  TSAN_OPTIONS='halt_on_error=1 ignore_noninstrumented_modules=1 allocator_may_return_null=1 intercept_tls_get_addr=0' \
	  setarch --addr-no-randomize \
	  env LD_PRELOAD="$$(c++ -print-file-name=lib$@.so) $$(c++ -print-file-name=libstdc++.so)" \
	  $(BIN)/python -S -m pytest --capture=sys -m 'not gpu and not forks' \
	  tests/core tests/archive tests/loader tests/remote $(PYTEST_ARGS)

fuzz: fuzz-hevc fuzz-decoder fuzz-lossless fuzz-mp4

FUZZ_ARGS ?= -max_total_time=60
FUZZ_LEVEL ?= 1
FUZZ_STRIDE ?= 1
FUZZ_BUILD := build/fuzz-O$(FUZZ_LEVEL)
# Tracing comparisons is slow, and tells a fuzzer nothing about arithmetic coding.
FUZZ_FLAGS := -std=c++17 -g1 -O$(FUZZ_LEVEL) -Icsrc -fsanitize=fuzzer,address,undefined \
  -fno-sanitize-recover=all -fno-sanitize-coverage=trace-cmp
FUZZ_SOURCES := $(filter csrc/base/%.cpp csrc/hevc/%.cpp csrc/lossless/%.cpp,$(CPP_FILES))
FUZZ_OBJECTS := $(patsubst %.cpp,$(FUZZ_BUILD)/%.o,$(filter-out csrc/hevc/encode/%,$(FUZZ_SOURCES)))
.PRECIOUS: $(FUZZ_BUILD)/%.o

$(FUZZ_BUILD)/%.o: %.cpp $(filter %.h,$(CORE_FILES))
	@mkdir -p $(@D)
	clang++ $(FUZZ_FLAGS) -c $< -o $@

$(FUZZ_BUILD)/fuzz_%: $(FUZZ_BUILD)/tests/fuzz/fuzz_%.o $(FUZZ_OBJECTS)
	clang++ $(FUZZ_FLAGS) $^ -o $@

fuzz-hevc fuzz-decoder: fuzz-%: $(FUZZ_BUILD)/fuzz_% $(VENV)/.has-test
	PYTHONPATH=tests $(BIN)/python tests/fuzz/seed_hevc.py build/$@-inputs $(FUZZ_STRIDE)
	$< build/$@-inputs -max_len=16384 -timeout=20 -artifact_prefix=build/ $(FUZZ_ARGS)

fuzz-lossless: $(FUZZ_BUILD)/fuzz_lossless
	$< -max_len=4096 -timeout=20 -artifact_prefix=build/ $(FUZZ_ARGS)

fuzz-mp4: $(VENV)/.has-test
	$(BIN)/pip install --quiet atheris
	@mkdir -p build
	PYTHONPATH=tests $(BIN)/python tests/fuzz/fuzz_mp4.py -max_total_time=60 -artifact_prefix=build/

# Needs Debian's g++-aarch64-linux-gnu and qemu-user.
check-aarch64: $(VENV)/.has-test
	PYTHONPATH=tests $(BIN)/python tests/aarch64/check.py

check-macos: | $(BIN)/python
	$(BIN)/python -m pip install --quiet pybind11 ziglang
	$(BIN)/python packaging/macos.py

check-packages:
	$(PYTHON) packaging/check.py

wheels: | $(BIN)/python
	$(BIN)/python -m pip install --quiet cibuildwheel
	$(BIN)/cibuildwheel

# For a GPU machine, perhaps offline, with that machine's own Python. See docs/internals/gpu.md.
gpu-check:
	PYTHONPATH=benchmarks$${PYTHONPATH:+:$$PYTHONPATH} $(PYTHON) -m gpu_check $(ARGS)

# Fetches what such a machine may lack, for x86-64 and the Python version in WHEELS_FOR. It reads
# only JPEG files and builds no masks, so it does without imagecodecs, which is a large download.
WHEELS_FOR ?= 3.12
gpu-wheels:
	rm -f wheels/*.whl
	$(PYTHON) -m pip download --quiet --dest wheels --no-deps --only-binary :all: \
	  --python-version $(WHEELS_FOR) --platform manylinux_2_28_x86_64 --platform manylinux2014_x86_64 \
	  bracex cloudpickle filelock fsspec loky pillow-heif pycocotools pyyaml tifffile
