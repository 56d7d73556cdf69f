"""The benchmark still runs, and each interface produces the expected output."""

import subprocess
import sys

import pytest

from tests.support.tools import PROJECT, require_program


@pytest.mark.slow
def test_the_smallest_size_fills_a_table_for_each_feature():
    require_program("npm")
    options = ("--sizes", "small", "--rounds", "0", "--no-peers")
    command = [sys.executable, "-m", "benchmarks", *options]

    result = subprocess.run(command, cwd=PROJECT, capture_output=True, text=True)

    assert result.returncode == 0, result.stderr
    tables = dict(section.split("\n\n")[:2] for section in result.stdout.split("## ")[1:])
    assert "--help" in tables.pop("Ratios")
    assert tables.pop("start").count("| small |") == 2
    assert list(tables) == ["pr-describe", "release-summary", "diagnose", "api-check", "skill"]
    for table in tables.values():
        header, _, *rows = (line[2:-2].split(" | ") for line in table.splitlines())
        records = [dict(zip(header, row, strict=True)) for row in rows]
        assert {"CLI", "MCP", "Python"} <= {row["Through"] for row in records}
        assert all(all(row.values()) and int(row["Peak MiB"]) > 0 for row in records)
