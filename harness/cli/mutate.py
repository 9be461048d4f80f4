"""Implements `rocprof-harness mutate`, which tests whether a rule set catches injected faults."""

import json
import sys
import textwrap
from collections.abc import Collection, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import partial
from itertools import groupby
from pathlib import Path

import click

from harness.checks.policy import Policy
from harness.cli.common import Command
from harness.errors import UsageError
from harness.grouping import grouped
from harness.interrupts import interruptible
from harness.options import Options
from harness.report import destination
from harness.report.outputs import Outputs, invalidate_reports
from harness.report.progress import ProgressDisplay
from harness.report.table import aligned
from harness.ruleset import load
from harness.simulate.faults import CATALOGUE, TOPICS
from harness.simulate.mutation import mutate
from harness.simulate.score import SURVIVING, Outcome, Score, Trial
from harness.simulate.sweep.trials import sweep
from harness.text import counted, did_you_mean, plain


def _list(context: click.Context, _: click.Parameter, asked: bool) -> None:
    if asked:
        for topic, faults in TOPICS.items():
            click.echo("\n".join([topic, *aligned([(fault.name, fault.summary) for fault in faults], indent="  ")]))
        context.exit()


_GROUPS = {
    "How each copy is checked": ("--rules", "--allow-known-defects"),
    "Which faults to inject": ("--sweep", "--only", "--list"),
    "Output": ("--json", "--keep"),
}


@click.command(cls=Command, groups=_GROUPS)
@click.option(
    "--rules", "names", metavar="SET", multiple=True, required=True, help="The rule set to test. May be repeated."
)
@click.option(
    "--sweep",
    "generated",
    is_flag=True,
    help="Generate faults for every field in RUN's files, instead of using the built-in list of faults.",
)
@click.option(
    "--only",
    metavar="WHAT",
    multiple=True,
    help="Inject only some faults. Give a fault's name, a pattern such as 'db-*', or a topic such as xgmi. "
    "May be repeated.",
)
@click.option("--json", "json_file", metavar="FILE|-", type=Path, help="Write the outcome for each fault as JSON.")
@click.option(
    "--keep", metavar="DIR", type=Path, help="Keep the files of uncaught faults and false alarms in this new folder."
)
@click.option("--allow-known-defects", is_flag=True, help="Check each copy as `validate --allow-known-defects` does.")
@click.option(
    "--list", is_flag=True, is_eager=True, expose_value=False, callback=_list, help="List the catalogue of faults."
)
@click.argument("run", type=click.Path(path_type=Path, readable=False))
def command(
    names: Sequence[str],
    generated: bool,
    only: Sequence[str],
    json_file: Path | None,
    keep: Path | None,
    allow_known_defects: bool,
    run: Path,
) -> None:
    """Test a rule set: inject faults into copies of a healthy RUN, and show which check catches each fault.

    RUN is a run folder, a trace or a rocpd database, and is not changed. A fault survives if no check catches it.
    Exits 1 when a fault survives, and 2 when RUN does not pass as it is. With --sweep, RUN need not pass, and a
    fault may survive if the harness documents why no check can catch it.

    \b
    Examples:
      rocprof-harness mutate --rules gpu-connect traces/gpu-connect-legacy
      rocprof-harness mutate --rules my-rules.json --only xgmi --only 'db-*' my-run
      rocprof-harness mutate --rules integrity --sweep --only 'database/kernel_dispatch/*' my-run
    """
    rules, faults = load(names), [] if generated else _choose(only)
    _check_outputs(run, json_file, keep)
    invalidate_reports(Outputs(json_file, inputs=(run,)))

    with interruptible(), ProgressDisplay() as waiting:
        policy = Policy(Options(allow_known_defects=allow_known_defects))

        def progress(done: int, total: int = len(faults)) -> None:
            waiting.say(f"fault {done} of {total}")

        if generated:
            score = sweep(rules, run, partial(_choose_generated, only), keep, policy, progress)
        else:
            score = mutate(rules, run, faults, keep, policy, progress)
    if not json_file or destination.stream_of(json_file) != destination.STDOUT:
        click.echo("\n".join(map(plain, _sweep_report(score) if generated else _report(score))))
    if json_file:
        destination.write(json_file, json.dumps(score.to_json(), indent=1) + "\n")
    sys.exit(score.exit_code)


def _check_outputs(run: Path, json_file: Path | None, keep: Path | None) -> None:
    """Rejects unusable `--json` and `--keep` paths before the mutation run, which can take minutes."""
    if json_file:
        if json_file.is_dir() or not json_file.parent.is_dir():
            raise UsageError(f"--json {json_file}: expected the path of a file in an existing folder")
        destination.refuse_to_overwrite_inputs(json_file, [run])
        destination.refuse_to_overwrite_data(json_file)
    if keep and keep.exists() and (not keep.is_dir() or any(keep.iterdir())):
        raise UsageError(f"--keep {keep}: this path exists and is not an empty folder; name a new folder")
    if keep and keep.resolve().is_relative_to(run.resolve()):
        raise UsageError(f"--keep {keep}: writing there would change the run; name a path outside {run}")


def _choose(selectors: Sequence[str]) -> list[str]:
    chosen: set[str] = set()
    for selector in selectors or TOPICS:
        found = [fault.name for fault in TOPICS.get(selector, ())] or [n for n in CATALOGUE if fnmatchcase(n, selector)]
        if not found:
            guess = did_you_mean(selector, [*TOPICS, *CATALOGUE]) or "see --list"
            raise UsageError(f"--only {selector}: no such topic or fault; {guess}")
        chosen.update(found)
    return [name for name in CATALOGUE if name in chosen]


def _choose_generated(selectors: Sequence[str], names: Collection[str]) -> list[str]:
    """Returns the generated faults that `--only` selects.

    A selector is a wildcard pattern, or a prefix of a fault's name, such as `database/kernel_dispatch`.
    """
    chosen: set[str] = set()
    for selector in selectors or ["*"]:
        found = {name for name in names if fnmatchcase(name, selector) or fnmatchcase(name, f"{selector}/*")}
        if not found:
            tables = dict.fromkeys(name.rsplit("/", 2)[0] for name in names)
            guess = (
                did_you_mean(selector, [*tables, *names]) or "a fault's name has the form SOURCE/TABLE/COLUMN/OPERATION"
            )
            raise UsageError(f"--only {selector}: no fault with this name can be generated for this run; {guess}")
        chosen |= found
    return [name for name in names if name in chosen]


def _sweep_report(score: Score) -> Iterator[str]:
    caught, explained = score.having(Outcome.CAUGHT), score.having(Outcome.EXPLAINED)
    survivors, not_applicable = score.having(*SURVIVING), score.having(Outcome.NOT_APPLICABLE)
    simulated = " (simulated)" if score.healthy.simulated else ""
    yield f"{score.path} has the verdict {score.healthy.verdict} before any fault is injected{simulated}"
    if explained:
        yield from ("", "Survived, because no check can detect them")
        for explanation, trials in grouped(explained, lambda trial: trial.message).items():
            yield from _wrapped(f"{counted(len(trials), 'fault')}: {explanation}")
    if errors := score.having(Outcome.MISJUDGED):
        yield from ("", "Ended in an error")
        yield from aligned([(trial.fault, trial.message) for trial in errors], indent="  ")
    if unexplained := score.having(Outcome.SURVIVED):
        yield from ("", "Survived with no explanation")
        for table, trials in grouped(unexplained, lambda trial: trial.fault.rsplit("/", 2)[0]).items():
            columns = grouped((trial.fault.split("/") for trial in trials), lambda parts: parts[2])
            listed = (f"{column} ({', '.join(parts[3] for parts in own)})" for column, own in columns.items())
            yield from _wrapped(f"{table}: {'; '.join(listed)}")
    yield ""
    yield (
        f"{len(caught)} of {len(score.trials) - len(not_applicable)} faults caught, "
        f"{len(explained)} survived with an explanation, {len(survivors)} survived without one"
        + (f"; {len(not_applicable)} not applicable" if not_applicable else "")
    )


def _report(score: Score) -> Iterator[str]:
    caught, survivors = score.having(Outcome.CAUGHT), score.having(*SURVIVING)
    alarms, not_applicable = score.having(Outcome.FALSE_ALARM), score.having(Outcome.NOT_APPLICABLE)
    yield f"{score.path} passes unchanged" + (" (simulated)" if score.healthy.simulated else "")
    for topic, trials in groupby(caught, key=lambda trial: trial.topic):
        yield from ("", f"Caught: {topic}")
        yield from aligned([(trial.fault, _catchers(trial)) for trial in trials], indent="  ")
    if not_applicable:
        yield from ("", "Not applicable to this run")
        for cause, trials in groupby(
            sorted(not_applicable, key=lambda trial: trial.message), key=lambda trial: trial.message
        ):
            yield from _wrapped(f"{cause}: {', '.join(trial.fault for trial in trials)}")
    for title, checks in (("never fired", score.never_fired), ("do not apply to this run", score.never_ran)):
        if checks:
            yield from ("", f"Checks that {title}", *_wrapped(", ".join(checks)))
    for title, outcome in (
        ("False alarms: healthy runs that fail", Outcome.FALSE_ALARM),
        ("Survived in a file that the rules never look at", Outcome.UNWATCHED),
        ("Survived: the run fails, but not for the expected reason", Outcome.MISJUDGED),
        ("Survived", Outcome.SURVIVED),
    ):
        rows = []
        for trial in score.having(outcome):
            rows += [(trial.fault, trial.description), ("", f"  {trial.message}")]
        if rows:
            yield from ("", title, *aligned(rows, indent="  "))
    healthy = len(alarms) + len(score.having(Outcome.PASSED))
    yield ""
    yield (
        f"{len(caught)} of {len(caught) + len(survivors)} faults caught, {len(survivors)} survived"
        + (f"; {healthy - len(alarms)} of {healthy} unusual but valid recordings passed" if healthy else "")
        + (f"; {len(not_applicable)} not applicable" if not_applicable else "")
    )


def _wrapped(text: str) -> list[str]:
    return textwrap.wrap(text, 110, initial_indent="  ", subsequent_indent="    ", break_on_hyphens=False)


def _catchers(trial: Trial) -> str:
    first, others = trial.caught_by[0], len({check.id for check in trial.caught_by}) - 1
    where = "" if trial.gpu is None else f", GPU {trial.gpu}"
    warned = ", a warning" if first.status == "warn" else ""
    return f"{first.id} ({first.reason}{where}{warned})" + (f" and {others} more" if others else "")
