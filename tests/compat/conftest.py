import pytest
from compat.samples import validate_rocpd, write_database, write_rules


@pytest.fixture(scope="session")
def database(tmp_path_factory):
    return write_database(tmp_path_factory.mktemp("a run") / "rocpd.db")


@pytest.fixture
def ask(database, tmp_path):
    """Runs validate-rocpd on the healthy database with one table rule."""

    def ask(*queries, flags=(), on=database, **table):
        return validate_rocpd("-db", on, "-r", write_rules(tmp_path / "rules.json", *queries, **table), *flags)

    return ask
