name: CI

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  linux:
    name: Linux
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      # pip's cache keeps the compiled llama-cpp-python, and the next runner may have another CPU.
      CMAKE_ARGS: -DGGML_NATIVE=OFF
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          cache: pip
          cache-dependency-path: constraints.txt
      # Without micromamba, the tests that need llama-server, Ollama or pi skip.
      - run: .ci/run

  apple-silicon:
    name: Apple Silicon
    # A virtual M1 with 7 GB. On macos-14, its GPU is reported to misread mapped weights.
    runs-on: macos-15
    timeout-minutes: 90
    defaults:
      run:
        shell: bash
    env:
      MODEL: HuggingFaceTB/SmolLM2-135M-Instruct
      OUT: results/local/apple-silicon
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
          architecture: arm64
          cache: pip
          cache-dependency-path: constraints.txt
      - name: Install both engines
        id: install
        timeout-minutes: 20
        run: |
          python -m pip install -q nox
          nox -s tests -- --version
          echo "$PWD/.nox/shared/bin" >> "$GITHUB_PATH"
          mkdir -p "$OUT"
      - name: Doctor
        timeout-minutes: 10
        # A shared runner is seldom idle, so its state is the one problem that is let through.
        run: |
          preamble-bench doctor --json | tee "$OUT/doctor.json" || true
          jq --slurp --exit-status '.[0].checks | all(.status != "problem" or .name == "state")' "$OUT/doctor.json"
      # The later steps go on after a failure, since each tells us something else about Metal.
      - name: Test
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        timeout-minutes: 35
        run: nox -s tests
      - name: Measure a small model on both engines
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        timeout-minutes: 20
        run: preamble-bench run quickstart --model "$MODEL:4bit" --model "$MODEL:Q4_0" --out "$OUT/quickstart"
      - uses: actions/upload-artifact@v7
        if: ${{ !cancelled() }}
        with:
          name: apple-silicon-report
          path: ${{ env.OUT }}
          retention-days: 30
