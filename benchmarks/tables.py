"""The results as Markdown: a table per feature, and a table of the target ratios."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from benchmarks.measuring import Result

_EMPTY_START = ("start", "small", "empty Python")
# Feature, size, job; the peer's job; the metric; the minimum ratio of the peer's value.
_PEER_TARGETS = (
    ("pr-describe", "usual", "CLI", "PR-Agent", "Seconds", 12),
    ("pr-describe", "ten-times", "CLI", "PR-Agent", "Seconds", 6),
    ("pr-describe", "usual", "CLI, model", "PR-Agent", "Seconds", 3),
    ("pr-describe", "ten-times", "CLI, model", "PR-Agent", "Seconds", 2.5),
    ("pr-describe", "usual", "CLI, model", "PR-Agent", "Peak MiB", 2),
    ("pr-describe", "ten-times", "CLI, model", "PR-Agent", "Peak MiB", 2),
    ("diagnose", "usual", "CLI", "pip, uv, npm and Poetry", "Seconds", 2.5),
    ("api-check", "usual", "CLI", "Schemathesis", "Seconds", 7),
    ("api-check", "usual", "CLI, writes", "Schemathesis", "Seconds", 7),
    ("api-check", "usual", "CLI, writes", "Schemathesis", "Requests", 3),
)
# Feature, size, job; the maximum time, as a multiple of an empty Python startup.
_STARTUP_TARGETS = (
    ("start", "small", "--help", 8),
    ("pr-describe", "usual", "CLI, saved draft", 30),
    ("pr-describe", "usual", "hook", 45),
)


def render_report(results: Sequence[Result]) -> str:
    sections = {
        feature: [
            {"Size": result.size, "Input": result.input, "Through": result.job, **result.metrics}
            for result in feature_results
        ]
        for feature, feature_results in groupby(results, lambda result: result.feature)
    }
    sections["Ratios"] = list(_iter_ratios(results))
    return "\n\n".join(
        f"## {name}\n\n{_format_table(rows)}" for name, rows in sections.items() if rows
    )


def _iter_ratios(results: Sequence[Result]) -> Iterator[dict[str, object]]:
    results_by_key = {(entry.feature, entry.size, entry.job): entry for entry in results}
    for feature, size, job, peer, metric, target in _PEER_TARGETS:
        result, reference = (
            results_by_key.get((feature, size, job)),
            results_by_key.get((feature, size, peer)),
        )
        if result and reference:
            ratio = reference.metrics[metric] / result.metrics[metric]
            verdict = {"Ratio": f"{ratio:.1f}x less", "Aim": f"{target}x", "Met": ratio >= target}
            yield _build_comparison_row(result, reference, metric) | verdict
    for *key, target in _STARTUP_TARGETS:
        result, start = results_by_key.get(tuple(key)), results_by_key.get(_EMPTY_START)
        if result and start:
            ratio = result.metrics["Seconds"] / start.metrics["Seconds"]
            verdict = {
                "Ratio": f"{ratio:.1f}x as long",
                "Aim": f"{target}x",
                "Met": ratio <= target,
            }
            yield _build_comparison_row(result, start, "Seconds") | verdict


def _build_comparison_row(result: Result, reference: Result, metric: str) -> dict[str, object]:
    return {
        "Job": f"{result.feature} ({result.job}), {result.input}",
        "Beside": reference.job,
        "Figure": metric,
        "Ours": result.metrics[metric],
        "Theirs": reference.metrics[metric],
    }


def _format_table(rows: Sequence[dict[str, object]]) -> str:
    lines = [
        list(rows[0]),
        ["---"] * len(rows[0]),
        *(map(_format_cell, row.values()) for row in rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _format_cell(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.3f}" if value < 0.1 else f"{value:.2f}"
    return str(value)
