# Copy to .github/workflows/. A tag such as v1.2.3 builds the sdist, builds and tests every wheel
# from that sdist, and uploads them all to PyPI. A run by hand does all but the upload.
# On PyPI, add a trusted publisher with the workflow `release.yml` and the environment `pypi`.
name: Release

env:
  XPUSDK_REQUIREMENT: "" # what pip installs: the URL of xpusdk's wheel, or git+URL@COMMIT
  XPUSDK_MIRRORS: "" # optional

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

# It uses no cache, so nothing that another workflow has stored can reach a release.
jobs:
  sdist:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
        with:
          # Some backends take the version from the tags.
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install xpusdk
        run: python -m pip install "${XPUSDK_REQUIREMENT:?set it at the top of this workflow}"
      - name: Build the sdist
        # Some setup.py files look for their library even to make an sdist.
        run: |
          xpusdk lock --check
          xpusdk run --out "$RUNNER_TEMP/sdk" -- "$(command -v python)" -m build --sdist
      - name: Check the sdist
        run: |
          name=$(basename dist/*.tar.gz .tar.gz)
          if ! tar -xOf "dist/$name.tar.gz" "$name/sdk.lock.toml" | cmp - sdk.lock.toml; then
            echo "The sdist does not hold sdk.lock.toml." >&2
            exit 1
          fi
          if [ "$GITHUB_REF_TYPE" = tag ] && [ "v${name##*-}" != "$GITHUB_REF_NAME" ]; then
            echo "The tag is $GITHUB_REF_NAME, and the sdist is $name." >&2
            exit 1
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: dist-sdist
          path: dist/*.tar.gz
          if-no-files-found: error

  wheels:
    needs: sdist
    strategy:
      matrix:
        # One row for each distro of the lockfile that you release. xpusdk does not cross-compile.
        include:
          - { distro: linux, runner: ubuntu-24.04 }
          - { distro: linux-arm, runner: ubuntu-24.04-arm }
    runs-on: ${{ matrix.runner }}
    env:
      XPUSDK_DISTRO: ${{ matrix.distro }}
    steps:
      - uses: actions/download-artifact@v4
        with:
          name: dist-sdist
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Install xpusdk
        run: python -m pip install "${XPUSDK_REQUIREMENT:?set it at the top of this workflow}"
      - name: Build and test the wheels
        # There is one for each Python that the lockfile pins.
        run: |
          mkdir source
          tar -xf ./*.tar.gz -C source --strip-components 1
          xpusdk wheel source
      - name: Check the wheels
        run: |
          xpusdk check --strict --lockfile source/sdk.lock.toml wheelhouse/*.whl
          if compgen -G 'wheelhouse/*-linux_*.whl'; then
            echo "This wheel has earned no manylinux tag, so PyPI would refuse it." >&2
            exit 1
          fi
      - uses: actions/upload-artifact@v4
        with:
          name: dist-wheels-${{ matrix.distro }}
          path: wheelhouse/*.whl
          if-no-files-found: error

  # Only this job may publish, and it runs no code of the project or of a vendor.
  publish:
    needs: [sdist, wheels]
    if: ${{ github.event_name == 'push' }}
    runs-on: ubuntu-24.04
    environment: pypi
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          pattern: dist-*
          merge-multiple: true
          path: dist
      - uses: pypa/gh-action-pypi-publish@release/v1
        with:
          attestations: true
