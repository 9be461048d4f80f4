import sqlite3
from contextlib import closing

import pytest
from support import TRACES, edit_database, recorded_copy

from harness import validate
from harness.result import Finding, Reason, Result, RunInfo, Status


@pytest.fixture(scope="session")
def healthy():
    return validate("gpu-connect", TRACES / "gpu-connect-legacy")


@pytest.fixture(scope="session")
def silent():
    """GPU 2's readings are frozen."""
    return validate("gpu-connect", TRACES / "gpu-connect-one-gpu-silent")


@pytest.fixture
def made():
    """A result of one run, from the statuses of its checks: `made(grows="fail", host="a")`."""

    def make(*, rules="set", message="seen", host="node", path="no such run", facts=None, **statuses):
        reasons = {"pass": None, "skip": Reason.UNSUPPORTED}
        checks = tuple(
            Finding(id, Status(status), message, reasons.get(status, Reason.FLAT), rules=rules)
            for id, status in statuses.items()
        )
        return Result(checks, (RunInfo(str(path), host, **(facts or {})),))

    return make


@pytest.fixture
def edited(tmp_path_factory):
    """A copy of the healthy recording's database, after some SQL. `{of}` tests a pmc_event's counter and GPU."""

    def edit(script, counter="%", gpu="%"):
        path = recorded_copy(tmp_path_factory.mktemp("edited")) / "rocpd.db"
        chosen = f"""
            select pmc.id from rocpd_info_pmc pmc join rocpd_info_agent agent on agent.id = pmc.agent_id
            where pmc.name like '{counter}' and agent.type_index like '{gpu}'"""
        with closing(sqlite3.connect(path)) as connection:
            ids = ", ".join(str(id) for (id,) in connection.execute(chosen))
        valueless = "; delete from {sample} where id not in (select id from {pmc_event})"
        return edit_database(path, script.replace("{of}", f"pmc_id in ({ids})") + valueless)

    return edit
