
# This goes in .gitlab-ci.yml. Set the variable DEVSKILLS_URL to the git URL of your copy of devskills.
describe:
  image: python:3.15
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  variables:
    GIT_DEPTH: "0"
  script:
    - pip install --quiet "git+$DEVSKILLS_URL"
    - >-
      devskills pr-describe --base "$CI_MERGE_REQUEST_DIFF_BASE_SHA"
      --head "${CI_MERGE_REQUEST_SOURCE_BRANCH_SHA:-HEAD}" --output description.md --overwrite
  artifacts:
    when: always
    expose_as: description
    paths: [description.md]
