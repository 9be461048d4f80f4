"""Implements `rocprof-harness init`."""

import json
import sys

import click

from harness.baseline.site_draft import draft_site
from harness.baseline.starter import InvalidRun, starter_rules
from harness.baseline.time_draft import WIDENED
from harness.cli.common import Command, print_error
from harness.cli.slowdown import refuse_impossible_slowdown
from harness.errors import UsageError
from harness.report.summary import merged
from harness.run.run import open_run, open_runs
from harness.text import listed, plain


@click.command("init", cls=Command)
@click.option(
    "--site",
    is_flag=True,
    help="Print a site profile with minimums for the measurements. RUN may hold the runs of many nodes.",
)
@click.option(
    "--max-slowdown",
    metavar="PERCENT",
    type=float,
    help="Add time limits, so that a run fails if its program, "
    "kernels, copies or ROCTx ranges are more than PERCENT slower than in RUN.",
)
@click.argument("run")
def command(run: str, site: bool, max_slowdown: float | None) -> None:
    """Print a draft rule file from a RUN that you trust. It expects the same kernels, spans and metrics, with margins.

    RUN is a run folder, a trace or a rocpd database. If RUN fails the integrity checks, the command prints no rules and
    exits 1.

    \b
    Examples:
      rocprof-harness init good-run > my-rules.json
      rocprof-harness mutate --rules my-rules.json good-run
      rocprof-harness init --max-slowdown 20 good-run > as-fast.json
    """
    refuse_impossible_slowdown(max_slowdown)
    if site and max_slowdown is not None:
        raise UsageError("--max-slowdown cannot be used with --site; a site profile has minimums instead")
    try:
        if site:
            click.echo(json.dumps(draft_site(open_runs([run])), indent=2))
            return
        text, left_out = starter_rules(open_run(run), max_slowdown)
    except InvalidRun as refusal:
        found = (f"  {', '.join(one.ids)} [{one.reason}]: {one.message}" for one in merged(refusal.failures))
        print_error("\n".join([f"{run}: the run fails these checks, so nothing is drafted from it", *found]))
        sys.exit(1)
    for one in merged(left_out):
        click.echo(
            plain(f"warning: the draft omits {', '.join(one.ids)}, which this run fails: {one.message}"), err=True
        )
    if widened := [
        check["id"] for check in json.loads(text).get("checks", ()) if WIDENED in check.get("description", "")
    ]:
        cause = "very short or simulated times vary a lot between runs"
        click.echo(
            f"note: the checks {listed(widened)} allow a slowdown of over {max_slowdown:g}%, because {cause}", err=True
        )
    click.echo(text, nl=False)
