"""Lengthens a real gpu-connect database by repeating its polls: make_database.py OUT COUNTER_EVENTS"""

import math
import shutil
import sqlite3
import sys
from contextlib import closing
from pathlib import Path

REAL = Path(__file__).resolve().parent.parent / "traces/gpu-connect-legacy/rocpd.db"
POLL_NS = 20_000_000

# Each repeat follows the last in time, and its accumulators go on from where the last one's stopped.
SCRIPT = """
PRAGMA journal_mode = OFF;
CREATE TEMP TABLE repeat AS
  WITH RECURSIVE counting(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counting WHERE n < {repeats})
  SELECT n FROM counting;
CREATE TEMP TABLE growth (pmc_id INTEGER PRIMARY KEY, step REAL);
INSERT INTO growth SELECT pmc_id, (MAX(value) - MIN(value)) * (name GLOB '*_data_*' OR name GLOB '*_acc')
  FROM rocpd_pmc_event JOIN rocpd_info_pmc info ON info.id = pmc_id GROUP BY pmc_id;

INSERT INTO rocpd_event{suffix} (id, category_id)
  SELECT id + n * {events}, category_id FROM repeat CROSS JOIN rocpd_event
  WHERE id IN (SELECT event_id FROM rocpd_sample);
INSERT INTO rocpd_pmc_event{suffix} (event_id, pmc_id, value)
  SELECT event_id + n * {events}, pmc_id, value + n * step
  FROM repeat CROSS JOIN rocpd_pmc_event JOIN growth USING (pmc_id);
INSERT INTO rocpd_sample{suffix} (track_id, timestamp, event_id)
  SELECT track_id, timestamp + n * {period}, event_id + n * {events} FROM repeat CROSS JOIN rocpd_sample;
UPDATE rocpd_region{suffix} SET end = end + {repeats} * {period} WHERE end = (SELECT MAX(end) FROM rocpd_region);
"""


def write(path: Path, counter_events: int) -> None:
    shutil.copyfile(REAL, path)
    with closing(sqlite3.connect(path)) as database:
        [[rows, period, events, suffix]] = database.execute(
            "SELECT COUNT(*), MAX(timestamp) - MIN(timestamp) + ?, (SELECT MAX(id) FROM rocpd_event), '_' || guid"
            " FROM rocpd_sample",
            [POLL_NS],
        )
        repeats = math.ceil(counter_events / rows) - 1
        database.executescript(SCRIPT.format(repeats=repeats, period=period, events=events, suffix=suffix))


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
