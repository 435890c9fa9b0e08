# Copy to .github/workflows/. It checks the pins of a pull request, and shows what changes inside
# the SDK in the job's summary.
#
# Repository variables:
#   XPUSDK_REQUIREMENT  what pip installs: the URL of xpusdk's wheel, or git+URL@COMMIT
#   XPUSDK_MIRRORS      optional
name: SDK review

on:
  pull_request:
    paths: [sdk.lock.toml]

permissions:
  contents: read

jobs:
  review:
    runs-on: ubuntu-latest
    env:
      XPUSDK_MIRRORS: ${{ vars.XPUSDK_MIRRORS }}
    steps:
      - uses: actions/checkout@v4
        with:
          # The merge commit and its first parent, which is the base branch.
          fetch-depth: 2
          persist-credentials: false
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache@v4
        with:
          path: ~/.cache/xpusdk/archives
          key: xpusdk-${{ hashFiles('sdk.lock.toml') }}
          restore-keys: xpusdk-
      - name: Install xpusdk
        id: install
        env:
          REQUIREMENT: ${{ vars.XPUSDK_REQUIREMENT }}
        run: python -m pip install "${REQUIREMENT:?set the repository variable XPUSDK_REQUIREMENT}"
      - name: Check the pins
        run: xpusdk lock --check
      - name: Review the change
        if: ${{ !cancelled() && steps.install.outcome == 'success' }}
        run: |
          if git cat-file -e HEAD^1:sdk.lock.toml 2>/dev/null; then
            xpusdk diff HEAD^1 --markdown
          else
            echo "This adds the lockfile, so there is nothing to compare."
          fi >> "$GITHUB_STEP_SUMMARY"
