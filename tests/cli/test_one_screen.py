"""`--help` groups its options, and `list` and `doctor` each fit on one screen."""

import json

import click
import pytest
from click.testing import CliRunner

from harness.cli.doctor_text import overview
from harness.cli.main import COMMANDS, main


def output(*words):
    done = CliRunner().invoke(main, words)
    assert done.exit_code == 0, done.output
    return done.stdout


def assert_fits(lines):
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_with_many_options_lists_each_under_one_heading(name):
    command = main.get_command(click.Context(main), name)
    groups = command.option_groups(click.Context(command))
    options = [option for option in command.params if isinstance(option, click.Option)]
    assert sum(map(len, groups.values())) == len(options) + 1
    if len(options) > 4:
        assert ["--help" in option.opts for option in groups["Other options"]] == [True]
    text = output(name, "--help")
    for heading, members in groups.items():
        section = text.partition(f"\n{heading}:\n")[2].partition("\n\n")[0]
        assert all(option.opts[0] in section for option in members)


def test_list_fits_on_one_screen_and_has_the_details_on_request():
    text = output("list")
    assert_fits(text.splitlines())
    assert all(name in text for name in ("gpu-connect", "integrity", "counters/*", "cache_hit", "cpu/*", "fork"))
    assert "needs 2 GPUs or more" in output("list", "gpu-connect")
    assert "cpu/fork" in output("list", "--verbose")


def test_doctor_fits_on_one_screen_and_shows_the_card_that_differs():
    found = json.loads(output("doctor", "--simulate", "--simulate-gpus=8", "--json"))
    assert_fits(overview(found))
    found["gpus"][5]["xgmi_peers"].pop()
    for number, entry in enumerate(found["rule_sets"][:20]):
        entry.update(can_run=False, why_not=f"reason {number}")
    lines = overview(found)
    assert_fits(lines)
    assert [(line.split()[0], line.split()[4]) for line in lines[2:4]] == [("0-4,6-7", "7"), ("5", "6")]
    shown = sum("cannot run: reason" in line for line in lines)
    assert f"  {20 - shown} more cannot run, for other reasons" in lines
