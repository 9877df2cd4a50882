# Checked with actionlint by .ci/run. GitHub has not run it yet.
name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  everything:
    runs-on: ubuntu-24.04
    # Debian packages InfluxDB and Chromium as the tests use them. The tests make namespaces, which needs privileges.
    container:
      image: python:3.11-bookworm
      options: --privileged --init
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
          micromamba-binary-path: /usr/local/bin/micromamba
      - run: git config --global --add safe.directory '*'
      - run: bash .ci/run

  tests:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
        python: ["3.11", "3.13", "3.15"]
        include:
          - { os: macos-15-intel, python: "3.13" }
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install --constraint constraints.txt --editable ".[dev]"
      # Without CI, a test that lacks its program skips. The job above runs those.
      - run: env -u CI python -m pytest -n 2 --dist loadfile

  compose:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: docker compose up --build --detach --wait --wait-timeout 600
      - name: The supervisor saves the demo
        run: |
          docker compose exec -T twin exotherm step 240
          docker compose exec -T twin exotherm tags SIS.Tripped --json | grep -w false
      - name: The console and Grafana answer
        run: |
          curl --fail --silent --show-error --output /dev/null http://localhost:8080/
          curl --fail --silent --show-error http://localhost:3000/api/health
      - if: failure()
        run: docker compose logs
      - if: always()
        run: docker compose down --volumes
