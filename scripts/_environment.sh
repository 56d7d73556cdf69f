# Sourced from the project's root directory.
is_supported_python() {
    "$1" -c 'import sys; sys.exit(sys.version_info < (3, 15))' 2>/dev/null
}

# Creates .venv, and installs again when the requirements change.
prepare_environment() {
    extras=$1
    if ! is_supported_python .venv/bin/python; then
        for python in ${PYTHON:-} python3 python3.15 python ""; do
            [ -n "$python" ] || { echo "error: Python 3.15 or later is needed." >&2; exit 2; }
            is_supported_python "$python" && break
        done
        "$python" -m venv --clear .venv || { rm -rf .venv; exit 2; }
    fi
    stamp=".venv/installed$extras"
    wanted=$(cat pyproject.toml constraints.txt | cksum)
    if [ "$(cat "$stamp" 2>/dev/null)" != "$wanted" ]; then
        echo "Installing into .venv ..." >&2
        .venv/bin/python -m pip install --quiet --disable-pip-version-check \
            --constraint constraints.txt --editable ".$extras" >&2
        echo "$wanted" >"$stamp"
    fi
}
