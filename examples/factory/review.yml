# The first key: the factory's automatic reviewer. Copy it to .github/workflows/ on the default branch.
# docs/factory-github.md has the setup.
name: Factory review

# With this event GitHub runs the default branch's copy of this file, so a pull request cannot edit its own reviewer.
# The job has secrets. Never add a step that checks out, installs, builds or tests the change.
on:
  pull_request_target:
    types: [opened, reopened, synchronize, ready_for_review]

permissions: {}

jobs:
  review:
    name: rienda review # the factory knows this name, and does not count the job as CI
    # Each review costs money, so a fork's pull request gets none.
    if: >-
      github.event.pull_request.head.repo.full_name == github.repository
      && startsWith(github.event.pull_request.head.ref, 'factory/')
    concurrency:
      group: rienda-review-${{ github.event.pull_request.number }}
      cancel-in-progress: true
    environment: factory-review # holds the secrets; open it to the default branch only
    permissions:
      contents: read
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - name: Install rienda and its sandbox
        env:
          SOURCE: ${{ vars.RIENDA_SOURCE }}
        run: |
          : "${SOURCE:?set the variable RIENDA_SOURCE to git+https://HOST/OWNER/rienda@COMMIT}"
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap ripgrep
          sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
          python3 -m venv "$RUNNER_TEMP/rienda"
          "$RUNNER_TEMP/rienda/bin/pip" install --quiet "rienda[github] @ $SOURCE"

      - name: Check out the default branch
        uses: actions/checkout@de0fac2e4500dabe0009e67214ff5f5447ce83dd # v6.0.2
        with:
          fetch-depth: 0
          persist-credentials: false

      # The change arrives as git objects. The reviewer reads a copy in a read-only sandbox, and can run nothing.
      - name: Review
        env:
          PULL: ${{ github.event.pull_request.number }}
          MODEL: ${{ vars.RIENDA_MODEL }}
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
          RIENDA_GITHUB_REVIEWER_TOKEN: ${{ secrets.RIENDA_GITHUB_REVIEWER_TOKEN }}
          RIENDA_GITHUB_REVIEWER_APP_ID: ${{ vars.RIENDA_GITHUB_REVIEWER_APP_ID }}
          RIENDA_GITHUB_REVIEWER_APP_KEY: ${{ secrets.RIENDA_GITHUB_REVIEWER_APP_KEY }}
        # The review is kept out of the log, where the runner would obey workflow commands in it.
        run: |
          "$RUNNER_TEMP/rienda/bin/rienda" factory review "$PULL" --github "$GITHUB_REPOSITORY" \
            ${MODEL:+--model "$MODEL"} --max-cost 2 --trust >/dev/null
