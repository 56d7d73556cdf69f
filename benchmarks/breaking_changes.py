"""Score the breaking changes that pr-describe finds in code against labelled commits.

Usage: python benchmarks/breaking_changes.py CLONES LABELS.jsonl...

CLONES contains a clone of each repository, in a directory named `owner+name`. A break that only a
commit message declares does not count as found.
"""

import json
import subprocess
import sys
from collections import Counter
from pathlib import Path


def find_breaking_changes(clone: Path, commit: str) -> list[str]:
    command = [sys.executable, "-P", "-m", "devskills", "-C", clone, "pr-describe", "--offline"]
    options = ["--base", f"{commit}^", "--head", commit, "--format", "json"]
    result = subprocess.run([*command, *options], capture_output=True, text=True)
    if result.returncode:
        sys.exit(f"{clone.name} {commit}: {result.stderr}")
    changes = json.loads(result.stdout)["breaking"]
    return [f"{change['subject']}: {change['reason']}" for change in changes if change["migration"]]


def score_labels(clones: Path, labels: Path) -> None:
    outcomes: Counter[tuple[bool, bool]] = Counter()
    for label in map(json.loads, labels.read_text().splitlines()):
        changes = find_breaking_changes(clones / label["repo"].replace("/", "+"), label["commit"])
        outcomes[label["breaking"], bool(changes)] += 1
        if bool(changes) != label["breaking"]:
            verdict = f"false alarm: {changes[:3]}" if changes else "missed"
            print(f"{label['repo']} {label['commit'][:10]} {verdict}\n    {label['why']}")
    breaking = outcomes[True, True] + outcomes[True, False]
    compatible = outcomes[False, True] + outcomes[False, False]
    print(
        f"{labels.name}: found {outcomes[True, True]} of {breaking} breaking commits, "
        f"with {outcomes[False, True]} false alarms in {compatible} harmless ones"
    )


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    for name in sys.argv[2:]:
        score_labels(Path(sys.argv[1]), Path(name))
