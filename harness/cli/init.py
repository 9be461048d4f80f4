"""`rocprof-harness init`."""

import json
import sys

import click

from harness.baseline.site_draft import draft_site
from harness.baseline.starter import Untrustworthy, starter_rules
from harness.cli.common import Command, complain
from harness.report.summary import merged
from harness.run.run import open_run, open_runs
from harness.text import plain


@click.command("init", cls=Command)
@click.option("--site", is_flag=True, help="Print a site profile with floors. RUN may hold the runs of many nodes.")
@click.argument("run")
def command(run: str, site: bool) -> None:
    """Print a first rule file: the kernels, spans and metrics of a RUN that you trust, with tolerant bounds.

    RUN is a run folder, a trace or a rocpd database. Exits 1, and prints no rules, when it fails the integrity checks.

    \b
    Example:
      rocprof-harness init good-run > my-rules.json
      rocprof-harness mutate --rules my-rules.json good-run
    """
    try:
        if site:
            click.echo(json.dumps(draft_site(open_runs([run])), indent=2))
            return
        text, left_out = starter_rules(open_run(run))
    except Untrustworthy as refusal:
        found = (f"  {', '.join(one.ids)} [{one.reason}]: {one.message}" for one in merged(refusal.failures))
        complain("\n".join([f"{run}: not a sound run, so nothing is drawn from it", *found]))
        sys.exit(1)
    for one in merged(left_out):
        click.echo(plain(f"warning: left out {', '.join(one.ids)}, which this run fails: {one.message}"), err=True)
    click.echo(text, nl=False)
