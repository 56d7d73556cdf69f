name: devskills
description: Describe a pull request, diagnose a failing job, or check an API against its OpenAPI document.

inputs:
  command:
    description: pr-describe, diagnose or api-check.
    default: pr-describe
  args:
    description: More arguments, quoted as for a POSIX shell. Nothing in them is expanded.
    default: ""
  update-pr:
    description: "Whether pr-describe updates the pull request. Needs `pull-requests: write`."
    default: "false"
  anthropic-api-key:
    description: Brings in Claude. Without it, and on forks, the result is the local analysis.
    default: ""
  github-token:
    description: The token with which the pull request is updated.
    default: ${{ github.token }}
  working-directory:
    description: The directory to work on.
    default: "."

outputs:
  json:
    description: The path of a file with the command's JSON.
    value: ${{ steps.run.outputs.json }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@6d4fd22b20465ccc0f7354476588e8df7c9ca0e0 # v7.1.0
      with:
        python-version: "3.15"
        update-environment: false # diagnose must see the job's own tools

    # Every Python here has -I, or it would import modules from the pull request's checkout.
    - id: install
      name: Install devskills
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        cd "$GITHUB_ACTION_PATH"
        venv=$RUNNER_TEMP/devskills-$(pwd | cksum | cut -d ' ' -f 1)
        python=$venv/bin/python
        if [ "$RUNNER_OS" = Windows ]; then python=$venv/Scripts/python; fi
        if [ ! -e "$venv/installed" ]; then
          "$PYTHON" -I -m venv "$venv"
          "$python" -I -m pip install --quiet --disable-pip-version-check --constraint constraints.txt .
          touch "$venv/installed"
        fi
        echo "python=$python" >>"$GITHUB_OUTPUT"

    - id: run
      name: Run devskills
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        INPUT_PYTHON: ${{ steps.install.outputs.python }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_UPDATE_PR: ${{ inputs.update-pr }}
        INPUT_ANTHROPIC_API_KEY: ${{ inputs.anthropic-api-key }}
        INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
      run: exec "$INPUT_PYTHON" -I -u -X utf8 -m devskills.cli.action
