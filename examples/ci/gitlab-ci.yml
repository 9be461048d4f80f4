# .gitlab-ci.yml, for a repository that holds this project and a site profile. The runner is on a Slurm login node,
# and its build folder is on a file system that the compute nodes see.
profiler:
  tags: [login-node]
  timeout: 3h
  script:
    - python3 -m venv .venv && .venv/bin/pip install .
    - .venv/bin/validate --rules all --site site.json --out runs --junit junit.xml --slurm --partition gpu
  artifacts:
    when: always
    paths: [runs/]
    reports:
      junit: junit.xml
