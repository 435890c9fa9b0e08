# Copy to .github/workflows/. Each night it opens or updates one pull request for each component
# that has a newer version. In the repository's settings, allow Actions to create pull requests.
name: SDK bump

env:
  XPUSDK_REQUIREMENT: "" # what pip installs: the URL of xpusdk's wheel, or git+URL@COMMIT
  XPUSDK_MIRRORS: "" # optional; end it with `,direct`, since a mirror lacks the new versions

on:
  schedule:
    - cron: "43 2 * * *"
  workflow_dispatch:

permissions:
  contents: write
  pull-requests: write
  statuses: write

concurrency: sdk-bump

jobs:
  bump:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - uses: actions/cache/restore@v4
        with:
          path: ~/.cache/xpusdk/archives
          key: xpusdk-${{ hashFiles('sdk.lock.toml') }}
          restore-keys: xpusdk-
      - name: Install xpusdk
        run: python -m pip install "${XPUSDK_REQUIREMENT:?set it at the top of this workflow}"
      # A vendor's text only ever stands in quoted variables and in files. Branches are named after
      # components, whose names the lockfile limits to letters, digits, `-` and `_`.
      - name: Open the pull requests
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          base=$(git branch --show-current)
          found=$RUNNER_TEMP/outdated.json body=$RUNNER_TEMP/review.md failed=0
          # A source that cannot be asked fails the job, after the others have had their turn.
          xpusdk outdated --json > "$found" || { failed=1; jq .error "$found"; }

          for component in $(jq -r '.components[]? | select(.latest) | .component' "$found"); do
            version=$(jq -r --arg name "$component" \
              '.components[] | select(.component == $name) | .latest' "$found")
            branch=sdk-bump/$component title="Bump $component to \`${version//\`/}\`"
            git switch --quiet --force-create "$branch" "$base"
            xpusdk bump --markdown -- "$component=$version" > "$body" || { failed=1; continue; }
            state=success
            xpusdk diff "$base" --fail-on breaking --quiet > /dev/null || state=failure
            git commit --quiet --message "$title" sdk.lock.toml

            if git fetch --quiet origin "$branch" 2> /dev/null &&
              git diff --quiet FETCH_HEAD HEAD -- sdk.lock.toml; then
              git reset --quiet --hard FETCH_HEAD
            else
              git push --quiet --force origin "$branch"
            fi
            number=$(gh pr list --head "$branch" --state open --json number --jq '.[0].number // empty')
            if [ "$number" ]; then
              gh pr edit "$number" --title "$title" --body-file "$body"
            else
              gh pr create --head "$branch" --base "$base" --title "$title" --body-file "$body"
            fi
            # A push with this token starts no workflow, so the verdict is set here.
            gh api --silent "repos/{owner}/{repo}/statuses/$(git rev-parse HEAD)" \
              -f context="SDK review" -f state="$state"
          done
          git switch --quiet "$base"
          exit "$failed"
