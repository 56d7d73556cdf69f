- id: devskills
  name: devskills
  description: Stop a push that holds a secret, and describe the pushed branch.
  # -I keeps the repository's own modules out.
  entry: python -I -m devskills hook run
  language: python
  language_version: python3.15
  stages: [pre-push]
  always_run: true
  pass_filenames: false
  verbose: true
  minimum_pre_commit_version: "3.2.0"
