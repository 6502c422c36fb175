name: tests

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  cpu:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        include:
          - { python: "3.11", torch: "torch torchvision", check: bash .ci/run }
          - { python: "3.11", torch: pip, check: make test-oldest } # it installs its own torch
          - { python: "3.14", torch: "torch torchvision", check: bash .ci/run }
          - { python: "3.12", torch: "torch torchvision", check: make test-all }
          - { python: "3.12", torch: "torch torchvision", check: make asan tsan fuzz }
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Make room for torch's CUDA build
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - run: python -m venv .venv && .venv/bin/pip install --no-cache-dir ${{ matrix.torch }}
      - run: ${{ matrix.check }}

  packages:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: make check-packages check-macos

  macos:
    runs-on: macos-15
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install '.[test]'
      - run: python packaging/main_job.py
      # The stand-in driver, and the tests that watch /proc, need Linux.
      - run: >-
          python -m pytest tests/released tests/archive tests/loader/test_pixels.py
          tests/core/test_levels.py tests/core/test_lossless.py tests/core/test_steps.py
          tests/core/test_warp.py

  cuda:
    # Set the repository variable CUDA_RUNNER to the label of a runner that has an NVIDIA GPU.
    if: vars.CUDA_RUNNER != '' && github.event_name == 'push'
    runs-on: ${{ vars.CUDA_RUNNER }}
    env:
      NVIDIA_DRIVER_CAPABILITIES: compute,utility,video
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      # One process, since some of the tests watch the whole GPU's memory.
      - run: make test PYTEST_ARGS="-m gpu --require-gpu --numprocesses 0"
