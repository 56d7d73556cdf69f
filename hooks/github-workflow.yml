# This goes in .github/workflows/. Put your copy of devskills in the place of OWNER/devskills@COMMIT.
name: Describe
on: pull_request
permissions:
  contents: read
  pull-requests: write
concurrency:
  group: describe-${{ github.event.number }}
  cancel-in-progress: true
jobs:
  describe:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: OWNER/devskills@COMMIT
        with:
          update-pr: true
          anthropic-api-key: ${{ secrets.ANTHROPIC_API_KEY }}
