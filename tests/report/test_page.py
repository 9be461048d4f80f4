"""What the page holds. test_browser.py looks at how it is laid out."""

import re
import shutil

import numpy as np
import pytest
from msgspec.structs import replace
from perfetto.protos.perfetto.trace.perfetto_trace_pb2 import Trace
from support import TRACES, recorded_copy, rule_file, run

from harness import validate
from harness.report.page import plot
from harness.report.page.render import as_html
from harness.result import Result


def page_of(result):
    return as_html(result, {}, "validate again")


def words(page):
    return " ".join(re.sub(r"<[^>]*>", " ", page.partition("<body>")[2]).split())


def lines(page, role):
    """Those of the first plot, each as its strokes' points."""
    paths = re.findall(rf'class="line {role}"[^>]* d="([^"]*)"', page.partition("</svg>")[0])
    return [[np.array(re.findall(r"(\d+) (\d+)", part), int) for part in path.split("M")[1:]] for path in paths]


def test_the_silent_gpu_is_flat_and_the_others_rise(silent):
    page = page_of(silent)
    assert "<h1>2 checks failed on GPU 2</h1>" in page
    [[flat]] = lines(page, "bad")
    assert np.ptp(flat[:, 1]) == 0 and (flat[0, 0], flat[-1, 0]) == (plot.LEFT, plot.RIGHT)
    assert [stroke[-1, 1] < flat[0, 1] - 100 for [stroke] in lines(page, "healthy")] == [True] * 3


def test_the_heat_map_and_the_counts_are_those_of_the_recording(silent):
    text = words(page_of(silent))
    # Each of links 1 to 7 carried 60 rounds of 262,144 KB, which is 15 GB, and up to 4% more.
    assert len(re.findall(r"GPU [013] unused(?: 15(?:\.[0-6])? GB){7}", text)) == 6
    assert text.count("✕ GPU 2 unused 0 0 0 0 0 0 0") == 2
    assert "HIP calls 180 180" in text and f"GPU samples {108 * 46:,} {108 * 46:,}" in text
    assert "transfer: 60 rounds on 4 GPUs" in text and "Check it again validate again" in text


def test_the_page_needs_nothing_else(silent):
    assert not re.search(r"<script|<img|@import|url\(|src=|href=\"(?!data:|#)", page_of(silent))


def test_a_pause_lifts_the_line_and_is_marked(edited):
    middle = "(select id from rocpd_pmc_event where {of} order by id limit 20 * 27 offset 13 * 27)"
    page = page_of(validate("gpu-connect", edited(f"delete from {{pmc_event}} where id in {middle}", gpu=1)))
    page = page[page.index("<span>sampling-steady") :]
    [[before, after]] = lines(page, "bad")
    left, width = map(float, re.search(r'class="interval"[^>]* x="([\d.]+)".* width="([\d.]+)"', page).groups())
    assert (left, left + width) == pytest.approx((before[-1, 0], after[0, 0]), abs=1)
    assert width == pytest.approx((plot.RIGHT - plot.LEFT) * 21 / 45, rel=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("value", ["9e999", "-9e999", "1.7e308", "-1.7e308", "1e-320", "null", "18446744073709551615"])
@pytest.mark.parametrize("which", ["", "and id % 5 = 0"])
def test_any_reading_can_be_drawn(edited, value, which):
    database = edited(f"update {{pmc_event}} set value = {value} where {{of}} {which}", "device_xgmi_read%", 3)
    page = page_of(validate("gpu-connect", database))
    assert lines(page, "bad") and not re.search(r"\b(nan|inf)\b", "".join(re.findall("(?s)<svg.*?</svg>", page)))


def test_a_gpu_with_no_samples_is_named_beside_the_others(edited):
    page = page_of(validate("gpu-connect", edited("delete from {pmc_event} where {of}", "device_xgmi_read%", 3)))
    assert len(lines(page, "healthy")) == 3 and "GPU 3: no sample to draw" in page


def test_a_mismatch_shows_both_files(edited):
    database = edited("update {pmc_event} set value = value / 2 where {of}", "device_power", 1)
    page = page_of(validate("integrity", database.parent))
    [[stored]], [[traced]] = lines(page, "bad"), lines(page, "reference")
    assert (stored[:, 1] > traced[:, 1]).all()


def test_thinning_keeps_peaks():
    x, y = np.linspace(plot.LEFT, plot.RIGHT, 100_000), np.random.default_rng(0).random(100_000)
    y[[12_345, 12_346, 77_777]] = 9, -9, 5
    kept = plot.thinned(x, y, 100)
    assert {0, 12_345, 12_346, 77_777, 99_999} <= set(kept) and len(kept) <= 2 * 101 + 2


def test_a_run_that_is_gone_still_gives_its_failures(tmp_path):
    result = validate("gpu-connect", folder := recorded_copy(tmp_path, "gpu-connect-one-gpu-silent"))
    shutil.rmtree(folder)
    text = words(page_of(result))
    assert "GPU 2: Expected XGMI read to grow, but it stayed flat" in text and "could not be read again" in text


@pytest.mark.parametrize("size", [0, 100_000])
def test_damaged_files_still_give_a_page(tmp_path, size):
    folder = recorded_copy(tmp_path)
    for name in ("rocpd.db", "perfetto-trace.proto"):
        (folder / name).write_bytes((folder / name).read_bytes()[:size])
    text = words(page_of(validate("gpu-connect", folder)))
    assert text.startswith("✕ FAIL") and "truncated" in text and "The end of the log" in text


def test_only_the_files_that_were_checked_are_shown(tmp_path):
    folder = recorded_copy(tmp_path)
    shutil.copyfile(TRACES / "gpu-connect-cached/rocpd.db", folder / "rocpd-9.db")
    text = words(page_of(validate("integrity", [folder / "perfetto-trace.proto", folder / "rocpd.db"])))
    assert "HIP calls 180 180" in text and "rocpd-9.db" not in text


def test_an_error_and_a_skip_say_why(made):
    assert "✕ error no compiler The command validate again" in words(page_of(Result(errors=("no compiler",))))
    text = words(page_of(made(launch="skip", message="no GPU", facts={"simulated": True, "repeat": "validate x"})))
    assert text.startswith("○ SKIP Nothing was checked") and "no GPU" in text
    assert "no evidence about the real profiler" in text and "Repeat the run validate x" in text


def test_one_frozen_gpu_is_one_card_with_one_plot(silent):
    page = page_of(silent)
    [card] = re.findall("(?s)<article.*?</article>", page)
    assert page.count("<svg") == card.count("<svg") == 1
    assert all(check.id in card for check in silent.checks if check.status in ("fail", "warn"))


def test_a_single_run_opens_with_its_data(silent):
    page = page_of(silent)
    assert page.index("Can this run be trusted?") < page.index("<article")


def test_a_row_for_each_node(made):
    results = [made(a="pass", host="n1"), made(a="skip", host="n1", rules="sdma"), made(a="fail", host="n2")]
    text = words(page_of(Result.join(results)))
    assert "1 check failed on n2" in text and "n2 ✕ fail unknown seen n1 ✓ pass skipped sdma" in text


def test_a_fleet_that_passes_says_which_nodes_were_not_checked(made):
    text = words(page_of(Result.join([made(a="pass", host="n1"), made(launch="skip", host="n2", message="no GPU")])))
    assert "No check failed, but nothing was checked on 1 node" in text and "n2 ○ skip no GPU" in text


@pytest.mark.slow
def test_the_report_of_a_fleet_that_workers_checked_has_its_plots(tmp_path):
    for number in range(4):
        recorded_copy(tmp_path / f"fleet/{number}", "gpu-connect-one-gpu-silent")
    assert run("validate", "--rules", "gpu-connect", "fleet", "--html", "page.html", cwd=tmp_path).returncode == 1
    assert lines((tmp_path / "page.html").read_text(), "bad")


@pytest.mark.slow
def test_1000_failing_nodes_stay_under_2_mb_and_each_links_to_its_evidence(silent, made):
    frozen = (replace(silent, runs=(replace(silent.runs[0], host=f"node{n}"),)) for n in range(500))
    others = (made(a="fail", message=f"fault {n}", host=f"node{n}") for n in range(500, 1000))
    page = page_of(Result.join([*frozen, *others]))
    links, targets = re.findall('href="#([^"]*)"', page), re.findall(' id="([^"]*)"', page)
    assert len(page.encode()) < 2e6 and "node[0-999]" in page
    assert len(links) >= 2000 and set(links) <= set(targets) and len(targets) == len(set(targets))


@pytest.mark.slow
def test_8_gpus_and_a_million_samples_stay_under_2_mb(tmp_path):
    trace, noise = Trace(), np.random.default_rng(0).uniform(100, 900, (8, 125_000))
    noise[5, 99_999] = 5000
    for gpu, values in enumerate(noise.tolist()):
        track = {"uuid": gpu + 1, "name": f"GPU [{gpu}] Current Power (S)", "counter": {}}
        trace.packet.add(trusted_packet_sequence_id=1, track_descriptor=track)
        for sample, value in enumerate(values):
            event = {"type": 4, "track_uuid": gpu + 1, "double_counter_value": value}
            trace.packet.add(trusted_packet_sequence_id=1, timestamp=10**9 + sample * 10**6, track_event=event)
    (path := tmp_path / "big.pftrace").write_bytes(trace.SerializeToString())
    limits = ({"metric": "gpu.power", "expect": "between", "max": 1000 + n} for n in range(100))
    result = validate(rule_file(tmp_path, *limits), path)
    # As known defects of their own, the failures share no cause, and each gets a plot.
    page = page_of(replace(result, checks=tuple(replace(check, defect=check.id) for check in result.checks)))
    assert len(page.encode()) < 2e6 and page.count("<svg") > 30
    [[line]] = lines(page[page.index("<span>c0") :], "bad")
    peak = line[line[:, 1].argmin()]
    assert peak == pytest.approx((plot.LEFT + 0.8 * (plot.RIGHT - plot.LEFT), plot.TOP + 8), abs=1)
