"""The `validate-rocpd` command, with upstream's flags, exit codes and closing lines."""

import argparse
from collections.abc import Sequence
from pathlib import Path

from harness import pipeline, ruleset
from harness.checks import engine
from harness.checks.check import RuleSet
from harness.checks.policy import Policy
from harness.compat.common import exit_with, is_file, print_lines, run_of, show
from harness.compat.requires import missing_capabilities
from harness.errors import UsageError
from harness.options import Options
from harness.profiler.formats.rocpd.members import members_of
from harness.profiler.formats.rocpd.other_databases import identify_other_database
from harness.profiler.formats.rocpd.reader import read_database
from harness.result import Status, Verdict
from harness.run.run import open_run

NO_DATABASE_GIVEN = 64
CHECK_FAILED = 65

_DEFAULT_RULES = Path(__file__).with_name("default-rules.json")
_MARKS = {Status.PASS: "✅ ", Status.SKIP: "Skipped: ", Status.WARN: "Warning: ", Status.FAIL: "❌ ERROR: "}


def main(arguments: Sequence[str] | None = None) -> None:
    exit_with(lambda: _validate(arguments))


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="validate-rocpd",
        description="Check a rocpd database against rule files. This command replaces upstream's validate-rocpd.py.",
        epilog="Example:\n  validate-rocpd -db rocpd.db -r validation-rules.json amd-smi-rules.json\n\n"
        "The exit code is 0 if the checks pass, and 65 if a check fails.\n"
        "It is 1 if the rules or the database cannot be read, 64 if -db is missing, and 2 if a flag is invalid.",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("-db", "--database", type=Path, metavar="PATH", help="The database to check. It is opened read-only.")
    add(
        "-r",
        "--validation-rules",
        nargs="+",
        action="extend",
        metavar="PATH",
        help="The rule files to apply. The default rules require kernels and regions, with valid times.",
    )
    add(
        "--gpu-category-to-skip",
        nargs="*",
        action="extend",
        default=[],
        type=str.lower,
        choices=("instinct", "radeon", "apu"),
        help="Skip the queries whose gpu_category_to_skip key lists one of these GPU categories.",
    )
    return parser


def _validate(arguments: Sequence[str] | None) -> int:
    parser = _parser()
    flags = parser.parse_args(arguments)
    if not (path := flags.database):
        print_lines(["No database was given. Name one with -db PATH.", *parser.format_help().splitlines()])
        return NO_DATABASE_GIVEN
    try:
        rule_sets = ruleset.load(flags.validation_rules or [_DEFAULT_RULES])
    except UsageError as error:
        print_lines([f"Error: {error}", "❌ No validation rules loaded. Exiting."])
        return 1
    if not is_file(path):
        print_lines([f"❌ Error: Database file '{path}' not found"])
        return 1
    if (other := identify_other_database(path)) and other.certain:
        raise UsageError(f"{path}: {other.what}")
    rules = RuleSet("the given rules", tuple(rule for given in rule_sets for rule in given.checks))
    by_process = engine.needs_columns(rules) and len(members_of(path)) > 1
    recording = read_database(path, columns=engine.needs_columns(rules) and not by_process)
    if not recording.health.readable and path.stat().st_size:  # upstream reports an empty file as a failed check
        print_lines([f"SQLite error: {path}: {recording.health.troubles[0].message}"])
        return 1
    run = open_run(path) if by_process else run_of(recording)
    options = Options(gpu_category_to_skip=tuple(flags.gpu_category_to_skip))
    result = pipeline.check([rules], [run], Policy(options, lacks=missing_capabilities(rules, run, recording)))
    show(result, _MARKS)
    if result.verdict == Verdict.FAIL:
        print_lines([f"❌ Failure validating {path}"])
        return CHECK_FAILED
    print_lines([f"✅ {path} validated" if result.verdict == Verdict.PASS else f"Every rule was skipped for {path}"])
    return result.exit_code
