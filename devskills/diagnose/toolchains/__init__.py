"""The registry of toolchains."""

from collections.abc import Sequence
from typing import Any

from devskills.diagnose.toolchain import Toolchain
from devskills.diagnose.toolchains import (
    compose,
    docker,
    dotenv,
    git,
    go,
    jvm,
    node,
    pins,
    python,
    rust,
    services,
    shell,
    variables,
)

# Findings of equal severity are reported in this order, so causes precede their symptoms.
TOOLCHAINS: Sequence[Toolchain[Any]] = (
    git.TOOLCHAIN,
    variables.TOOLCHAIN,
    go.TOOLCHAIN,
    rust.TOOLCHAIN,
    jvm.TOOLCHAIN,
    pins.TOOLCHAIN,
    shell.TOOLCHAIN,
    dotenv.TOOLCHAIN,
    compose.TOOLCHAIN,
    docker.TOOLCHAIN,
    services.TOOLCHAIN,
    python.TOOLCHAIN,
    node.TOOLCHAIN,
)
