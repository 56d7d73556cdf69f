"""One run of api-check, from the options to the report."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from devskills.apicheck.baseline import Baseline
from devskills.apicheck.http.client import Client
from devskills.apicheck.http.credentials import Keyring, parse_schemes
from devskills.apicheck.names import is_secret
from devskills.apicheck.options import (
    Options,
    build_target,
    find_saved_target,
    matches_patterns,
    resolve_spec,
    validate_options,
)
from devskills.apicheck.probes.context import ProbeContext
from devskills.apicheck.probes.scheduler import Scheduler
from devskills.apicheck.report import build_report
from devskills.apicheck.spec.endpoints import Endpoint
from devskills.apicheck.spec.loading import SpecFiles, load_spec
from devskills.apicheck.spec.schemas import SchemaRegistry
from devskills.errors import DevskillsError, InputError
from devskills.progress import ProgressReporter
from devskills.reports.model import Report
from devskills.settings.model import ApiSettings
from devskills.workspace.root import Workspace


class ApiCheckRun(NamedTuple):
    spec_files: SpecFiles
    context: ProbeContext
    scheduler: Scheduler
    baseline: Baseline
    ignored_codes: Sequence[str]

    def build_report(self) -> Report:
        return build_report(self.spec_files, self.scheduler, self.baseline, self.ignored_codes)


@contextlib.contextmanager
def open_run(
    workspace: Workspace, settings: ApiSettings, options: Options, progress: ProgressReporter
) -> Iterator[ApiCheckRun]:
    """Run all probes, and keep the connection open for the model's requests."""
    target = build_target(options, settings)
    baseline = Baseline(options.baseline or workspace.paths.usable(settings.baseline))
    saved = find_saved_target(options, settings)
    params = {**settings.params, **(saved.params if saved else {}), **options.params}
    workspace.masker.add_values(Keyring.build_from_headers(target).secrets)
    with Client(target) as client:
        progress.show_progress("Reading the document")
        spec = resolve_spec(options, settings, workspace)
        spec_files = load_spec(spec, target, client, workspace)
        keyring = Keyring(target, parse_schemes(spec_files.document))
        keyring.add_secrets(params[key] for key in params if is_secret(key.rpartition(":")[2]))
        workspace.masker.add_values(keyring.secrets)
        endpoints = list_endpoints(spec_files)
        validate_options(options, endpoints)
        excluded = [*settings.exclude, *options.exclude]
        allowed = [endpoint for endpoint in endpoints if not matches_patterns(endpoint, excluded)]
        sanitize = workspace.presentable
        context = ProbeContext(target, client, keyring, endpoints, {*allowed}, sanitize, params)
        scheduler = Scheduler(context, _select_endpoints(allowed, options), options.force, progress)
        try:
            scheduler.run_probes()
            context.delete_created()
            yield ApiCheckRun(spec_files, context, scheduler, baseline, settings.ignore)
        except BaseException:
            _clean_up_after_failure(context, progress)
            raise


def list_endpoints(spec_files: SpecFiles) -> list[Endpoint]:
    registry = SchemaRegistry(spec_files.document)
    return [Endpoint(operation, registry) for operation in spec_files.document.iter_operations()]


def _select_endpoints(endpoints: Sequence[Endpoint], options: Options) -> list[Endpoint]:
    if selected := [*filter(options.matches_filters, endpoints)]:
        return selected
    tags = ", ".join(sorted({tag for endpoint in endpoints for tag in endpoint.tags})[:20])
    raise InputError(
        "No operation matches the filters.",
        hint=f"Check --method, --path and --exclude. The document's tags are: {tags or 'none'}.",
    )


def _clean_up_after_failure(context: ProbeContext, progress: ProgressReporter) -> None:
    try:
        context.write_limiter.stop_writes()
        with contextlib.suppress(DevskillsError):
            context.delete_created()
    finally:  # also after a second Ctrl-C
        if remaining := context.tracker.list_live_records():
            progress.show_notice(f"Created and not deleted: {', '.join(remaining)}.")
