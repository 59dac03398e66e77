# Builds the wheels and the archives. For a tag, it attaches them to a draft release.
name: release

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  build:
    strategy:
      fail-fast: false
      matrix:
        runner: [ubuntu-22.04, ubuntu-22.04-arm, macos-15, macos-15-intel]
    runs-on: ${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - name: Build the archive, and try its binary
        run: |
          rustup toolchain install 1.95 --profile minimal
          rustup default 1.95
          ./release
          mkdir dist
          cp target/*.tar.gz target/*.tar.gz.sha256 dist/
      - name: Build the wheel
        uses: PyO3/maturin-action@v1
        with:
          args: --release --out dist --target-dir target/wheel
          manylinux: "2_28"
          rust-toolchain: "1.95"
      - name: Install the wheel, and get a verdict
        run: |
          python -m venv "$RUNNER_TEMP/venv"
          "$RUNNER_TEMP/venv/bin/pip" install --no-index dist/*.whl
          "$RUNNER_TEMP/venv/bin/python" examples/quickstart.py | grep 'verdict *gain'
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.runner }}
          path: dist/

  draft:
    if: github.ref_type == 'tag'
    needs: build
    runs-on: ubuntu-latest
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          path: dist
          merge-multiple: true
      - run: gh release create "$GITHUB_REF_NAME" dist/* --draft --repo "$GITHUB_REPOSITORY" --title "$GITHUB_REF_NAME" --notes ""
        env:
          GH_TOKEN: ${{ github.token }}
