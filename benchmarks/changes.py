"""Repositories whose branch `topic` is ahead of `main`: a generated library, or a real range."""

import random
import subprocess
from pathlib import Path

from tests.support.pushing import BROKEN_LIBRARY, LIBRARY, Clone

EXPECTED_BREAK = "`currency`"
_FILE_COUNT, _FILES_PER_COMMIT = 36, 3
_WORDS = ("order", "cart", "tax", "stock", "refund", "invoice", "coupon", "parcel", "rate", "user")
_PACKAGE = '{"name": "shop", "version": "1.0.0", "exports": {"./*": "./src/*.ts"}}'
_TEMPLATES = {
    "shop/{group}/{name}.py": (
        'def {name}(items: list[int], limit: int = 1) -> int:\n    """Add up the {word}."""\n'
        "    kept = [item for item in items if item > limit]\n    return sum(kept) + {value}\n\n\n"
    ),
    "web/src/{group}/{name}.ts": (
        "/** Add up the {word}. */\nexport function {name}(items: number[], limit = 1): number {{\n"
        "  return items.filter((item) => item > limit).length + {value}\n}}\n\n"
    ),
    "tests/{group}/test_{name}.py": "def test_{name}(shop):\n    assert shop.{word} > {value}\n\n",
    "docs/{group}/{name}.md": "## {name}\n\nEach {word} takes {value} minutes.\n\n",
}


def generate_repository(repo: Clone, scale: float) -> None:
    """Generate a branch that edits and extends a third of the files."""
    rng, changed_count = random.Random(1), round(_FILE_COUNT * scale) - len(BROKEN_LIBRARY)

    def render_part(template: str, number: int) -> str:
        word = rng.choice(_WORDS)
        return template.format(name=f"{word}_{number}", word=word, value=rng.randrange(100))

    files = {}
    for n in range(3 * changed_count):
        pattern, template = rng.choice(list(_TEMPLATES.items()))
        path = pattern.format(group=f"part{n // 40}", name=f"{rng.choice(_WORDS)}{n}")
        files[path] = template, [render_part(template, i) for i in range(rng.randint(5, 50))]
    texts = {path: "".join(parts) for path, (_, parts) in files.items()}
    repo.start_branch({**LIBRARY, "web/package.json": _PACKAGE, **texts})
    repo.create_commit("refactor: price in one currency", BROKEN_LIBRARY)
    paths = rng.sample(list(files), changed_count)
    for start in range(0, changed_count, _FILES_PER_COMMIT):
        edits = {}
        for path in paths[start : start + _FILES_PER_COMMIT]:
            template, parts = files[path]
            kept = (
                part_text.replace("+ ", "- ") if rng.random() < 0.2 else part_text
                for part_text in parts
            )
            added = (render_part(template, 100 + i) for i in range(rng.randint(1, 4)))
            edits[path] = "".join([*kept, *added])
        kind, word = rng.choice(("feat", "fix", "refactor")), rng.choice(_WORDS)
        repo.create_commit(f"{kind}({word}): handle case {start} of the {word}", edits)


def copy_range(repo: Clone, clone: Path, revision_range: str) -> None:
    """Fetch `revision_range` from `clone`, which is not modified."""
    revisions = [f"{end}^{{commit}}" for end in revision_range.split("..")]
    base, head = subprocess.check_output(["git", "rev-parse", *revisions], cwd=clone).split()
    repo.run_git("fetch", "--no-tags", str(clone), base.decode(), head.decode())
    repo.run_git("switch", "--create", "topic", head.decode())
    repo.run_git("branch", "main", base.decode())
