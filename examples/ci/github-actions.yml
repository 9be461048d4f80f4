# .github/workflows/profiler.yml, for a repository that holds this project and a site profile.
name: Profiler
on:
  push:
  schedule:
    - cron: "17 3 * * *"

jobs:
  validate:
    runs-on: [self-hosted, rocm]
    steps:
      - uses: actions/checkout@v4
      - run: python3 -m venv .venv && .venv/bin/pip install .
      - run: .venv/bin/rocprof-harness doctor
      - run: .venv/bin/validate --rules all --site site.json --out runs --junit junit.xml --html report.html
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: profiler
          path: |
            junit.xml
            report.html
            runs/
