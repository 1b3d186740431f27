name: Build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}  # the version comes from the tags
      - uses: actions/setup-python@v5
        with: {python-version: "3.11"}
      - run: pip install -e ".[test,lint]"
      - run: pytest -q
      - run: scripts/lint.sh

  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - run: pipx run build --sdist
      - uses: actions/upload-artifact@v4
        with: {name: sdist, path: dist/*.tar.gz}

  wheels:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, windows-2022, macos-14]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install cibuildwheel
      - run: cibuildwheel --output-dir dist
        env:
          CIBW_ARCHS: native
          CIBW_SKIP: "*-musllinux_* cp3??t-*"
          CIBW_TEST_REQUIRES: pytest hypothesis pillow
          CIBW_TEST_COMMAND: pytest -q {project}/tests
      - uses: actions/upload-artifact@v4
        with: {name: "wheels-${{ matrix.os }}", path: dist/*.whl}

  windows-script:
    runs-on: windows-2022
    steps:
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: scripts\build_windows.bat --test
        shell: cmd

  # The runners have no GPUs: these compile the kernels.
  gpu:
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: cuda, image: "nvidia/cuda:12.6.3-devel-ubuntu24.04", build: scripts/build_linux.sh --preset cuda}
          - {name: rocm, image: "rocm/dev-ubuntu-24.04:6.3", build: scripts/build_rocm.sh}
    name: ${{ matrix.name }}
    runs-on: ubuntu-24.04
    container: ${{ matrix.image }}
    steps:
      - run: apt-get update && apt-get install -y --no-install-recommends build-essential git python3-dev python3-venv
      - uses: actions/checkout@v4
        with: {fetch-depth: 0}
      - run: git config --global --add safe.directory "$GITHUB_WORKSPACE"
      - run: ${{ matrix.build }}
      - uses: actions/upload-artifact@v4
        with: {name: "wheel-${{ matrix.name }}", path: dist/*.whl}
