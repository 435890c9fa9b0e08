# Copy to .github/workflows/. It checks the pins of a pull request, and shows what changes inside
# the SDK in the job's summary. You can make "SDK review" a required check. A breaking change fails
# it, until a maintainer gives the pull request the label `sdk-change-accepted`.
name: SDK review

# Written here, because a pull request from a fork gets no repository variables and no secrets.
env:
  XPUSDK_REQUIREMENT: "" # what pip installs: the URL of xpusdk's wheel, or git+URL@COMMIT
  XPUSDK_MIRRORS: "" # optional

on:
  # With a `paths` filter, a required check would stay pending for all other pull requests.
  pull_request:
    types: [opened, reopened, synchronize, labeled, unlabeled]
  merge_group:
  # A pull request can read its base branch's cache, but not another pull request's.
  push:
    branches: [main]
    paths: [sdk.lock.toml]
  # GitHub drops a cache that has not been used for a week.
  schedule:
    - cron: "17 3 * * 1,4"

permissions:
  contents: read

jobs:
  review:
    name: SDK review # sdk-bump.yml sets a status of this name
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          # A pull request needs its merge commit and that one's parents. A queue needs its base.
          fetch-depth: ${{ github.event_name == 'merge_group' && 250 || 2 }}
          persist-credentials: false
      - name: Look for a change
        id: lockfile
        env:
          # A merge queue may put several commits on top of its base.
          QUEUE_BASE: ${{ github.event.merge_group.base_sha }}
        run: |
          if [[ $GITHUB_EVENT_NAME =~ pull_request|merge_group ]] &&
            git diff --quiet "${QUEUE_BASE:-HEAD^1}" HEAD -- sdk.lock.toml; then
            echo "The lockfile is unchanged." >> "$GITHUB_STEP_SUMMARY"
          else
            echo "review=true" >> "$GITHUB_OUTPUT"
          fi
      - uses: actions/setup-python@v5
        if: ${{ steps.lockfile.outputs.review }}
        with:
          python-version: "3.12"
      - uses: actions/cache/restore@v4
        id: cache
        if: ${{ steps.lockfile.outputs.review }}
        with:
          path: ~/.cache/xpusdk/archives
          key: xpusdk-${{ hashFiles('sdk.lock.toml') }}
          restore-keys: xpusdk-
      - name: Install xpusdk
        id: install
        if: ${{ steps.lockfile.outputs.review }}
        run: python -m pip install "${XPUSDK_REQUIREMENT:?set it at the top of this workflow}"
      - name: Check the pins
        if: ${{ steps.lockfile.outputs.review }}
        # The check tries the recipe and the proof only on archives that have been downloaded.
        run: |
          xpusdk mirror "$RUNNER_TEMP/mirror"
          xpusdk lock --check
      - name: Review the change
        if: ${{ !cancelled() && steps.install.outcome == 'success' && github.event_name == 'pull_request' }}
        env:
          IS_ACCEPTED: ${{ contains(github.event.pull_request.labels.*.name, 'sdk-change-accepted') }}
        run: |
          limit=(--fail-on breaking)
          if [ "$IS_ACCEPTED" = true ]; then limit=(); fi
          if git cat-file -e HEAD^1:sdk.lock.toml 2>/dev/null; then
            xpusdk diff HEAD^1 --markdown "${limit[@]}"
          else
            echo "This adds the lockfile, so there is nothing to compare."
          fi >> "$GITHUB_STEP_SUMMARY"
      - name: Trim the cache
        id: trim
        if: ${{ steps.lockfile.outputs.review && (github.event_name == 'push' || github.event_name == 'schedule') && steps.cache.outputs.cache-hit != 'true' }}
        run: xpusdk store gc --archives
      - uses: actions/cache/save@v4
        if: ${{ steps.trim.outcome == 'success' }}
        with:
          path: ~/.cache/xpusdk/archives
          key: ${{ steps.cache.outputs.cache-primary-key }}
