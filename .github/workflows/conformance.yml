name: conformance

on:
  push:
    branches: [main]
  pull_request:
  workflow_dispatch:

permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
          cache-dependency-path: requirements/*.txt
      - run: pip install .
      - run: opzip generate outputs --all --shard ${{ matrix.shard }}/2
      - uses: actions/upload-artifact@v4
        with:
          name: zips-${{ matrix.shard }}
          path: outputs
          compression-level: 0
      # The folder holds this shard's cases only, so the run needs no --shard of its own.
      - run: opzip run outputs --runtime litert --known_failures known_failures.txt --json results/${{ matrix.shard }}.json
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: results-${{ matrix.shard }}
          path: results

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
          cache: pip
          cache-dependency-path: requirements/*.txt
      - run: pip install -r requirements/run.txt && pip install --no-deps .
      - uses: actions/download-artifact@v5
        with:
          pattern: results-*
          merge-multiple: true
          path: results
      # This fails if a shard's results are missing or incomplete.
      - run: opzip report results/*.json --html report/report.html --junit report/junit.xml
      - uses: actions/upload-artifact@v4
        with:
          name: report
          path: report
