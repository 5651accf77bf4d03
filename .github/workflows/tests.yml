name: tests

on: [push, pull_request]

permissions:
  contents: read

jobs:
  linux:
    runs-on: ubuntu-latest
    container:
      image: debian:12
      # Wine runs in a chroot, which needs namespaces and mounts.
      options: --privileged
    timeout-minutes: 40
    steps:
      - run: apt-get -qq update && apt-get -qq install -y git ca-certificates
      - uses: actions/checkout@v4
      - run: git config --global --add safe.directory '*'
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - run: bash .ci/run

  others:
    strategy:
      fail-fast: false
      matrix:
        include:
          - { os: macos-latest, backend: Metal }
          - { os: windows-latest, backend: D3D12 }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: python -m pip install -e ".[test]"
      - run: gpufma probe --all
      - run: gpufma verify --device ${{ matrix.backend }}
      - run: python tools/run_tests.py --gpufma-device=${{ matrix.backend }}
