"""The report formats. The keys of `RENDERERS` are the values of `--format`."""

from collections.abc import Callable

lazy from devskills.reports.model import Report
lazy from devskills.reports.renderers.github import render_github
lazy from devskills.reports.renderers.json import render_json
lazy from devskills.reports.renderers.junit import render_junit
lazy from devskills.reports.renderers.markdown import render_markdown
lazy from devskills.reports.renderers.sarif import render_sarif
lazy from devskills.reports.renderers.text import render_text

type Renderer = Callable[[Report], str]

# The lambdas defer each import until its format is used: `--help` needs only the keys.
RENDERERS: frozendict[str, Renderer] = frozendict(
    text=lambda report: render_text(report),
    json=lambda report: render_json(report),
    markdown=lambda report: render_markdown(report),
    junit=lambda report: render_junit(report),
    sarif=lambda report: render_sarif(report),
    github=lambda report: render_github(report),
)
