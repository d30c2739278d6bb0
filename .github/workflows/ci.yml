name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  presets:
    name: ${{ matrix.presets }} on ${{ matrix.runner }}
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-24.04]
        presets:
          - static shared cmake-3.25 cmake-4
          - scalar avx2 avx512 avx512-emulated openmp debug
          - clang asan tsan
          - aarch64 neon armv7
        include:
          - runner: ubuntu-24.04-arm
            presets: static shared scalar clang asan
    steps:
      - uses: actions/checkout@v4
      - run: xargs .ci/matrix <<<"$PRESETS"
        env:
          PRESETS: ${{ matrix.presets }}

  # The runners have no GPU: this builds, links and packages, and the GPU's tests skip.
  cuda:
    runs-on: ubuntu-24.04
    container: nvidia/cuda:13.0.0-devel-ubuntu24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - run: .ci/matrix cuda shared-cuda

  # These presets take their compilers from conda-forge.
  older-compilers:
    name: ${{ matrix.preset }}
    runs-on: ubuntu-24.04
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        preset: [gcc-9, cuda-12.6]
    steps:
      - uses: actions/checkout@v4
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/matrix "$PRESET"
        env:
          PRESET: ${{ matrix.preset }}

  bootstrap:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - run: packaging/bootstrap demo
      - run: packaging/bootstrap test
