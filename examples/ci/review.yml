# Copy this to .github/workflows/. It annotates the lines that a pull request changes.
# Set the repository variable TC_OPTIMIZE to what pip should install, such as git+https://.../tc-optimize@COMMIT.
name: tc-optimize
on: pull_request
permissions:
  contents: read
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # --diff needs the history back to the base
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install "${TC_OPTIMIZE:?Set the repository variable TC_OPTIMIZE}"
        env:
          TC_OPTIMIZE: ${{ vars.TC_OPTIMIZE }}
      - run: tc-optimize review . --diff "$BASE" --format github
        env:
          BASE: ${{ github.event.pull_request.base.sha }}
