"""An archive that is damaged, unsafe or too large is refused."""

import gzip
import io
import json
import tarfile

import pytest

from harness.errors import UsageError
from harness.run.run import open_run


def member(name, kind=tarfile.REGTYPE, **fields):
    info = tarfile.TarInfo(name)
    info.type = kind
    for field, value in fields.items():
        setattr(info, field, value)
    return info


def archive(tmp_path, *members, run="run"):
    manifest = json.dumps({"format": 1, "run": run}).encode()
    with tarfile.open(path := tmp_path / "bug.tar.gz", "w:gz") as tar:
        tar.addfile(member("bug/bundle.json", size=len(manifest)), io.BytesIO(manifest))
        for one in (member("bug/run/console.log"), *members):
            tar.addfile(one)
    return path


@pytest.mark.parametrize(
    ("kind", "name", "link", "cause"),
    [
        (tarfile.REGTYPE, "../escaped", "", "could lead out"),
        (tarfile.REGTYPE, "{tmp}/escaped", "", "could lead out"),
        (tarfile.SYMTYPE, "bug/run/a", "{tmp}", "is a link"),
        (tarfile.LNKTYPE, "bug/run/a", "bug/bundle.json", "is a link"),
        (tarfile.FIFOTYPE, "bug/run/a", "", "a pipe"),
        (tarfile.REGTYPE, "bug/run/.left-out", "", "could lead out"),
        (tarfile.REGTYPE, "bug/run/console.log", "", "File exists"),
        (tarfile.REGTYPE, "other/bundle.json", "", "expected one bundle.json, found 2"),
    ],
)
def test_an_unsafe_member(tmp_path, kind, name, link, cause):
    path = archive(tmp_path, member(name.format(tmp=tmp_path), kind, linkname=link.format(tmp=tmp_path)))
    with pytest.raises(UsageError, match=f"bug.tar.gz: .*{cause}"):
        open_run(path)
    assert list(tmp_path.iterdir()) == [path]


def test_a_manifest_cannot_name_a_run_outside(tmp_path):
    assert open_run(archive(tmp_path)).log == []
    with pytest.raises(UsageError, match="lies outside the bundle"):
        open_run(archive(tmp_path, run=str(tmp_path)).rename(tmp_path / "other.tgz"))


@pytest.mark.parametrize(("kind", "cause"), [(tarfile.REGTYPE, "more than 1 GiB"), (tarfile.XHDTYPE, "a header has")])
def test_a_huge_member_is_refused_before_it_is_read(tmp_path, kind, cause):
    (path := tmp_path / "bug.tgz").write_bytes(gzip.compress(member("bug/big", kind, size=2**32).tobuf()))
    with pytest.raises(UsageError, match=cause):
        open_run(path)


@pytest.mark.parametrize("damage", [lambda data: data[:-20], lambda data: data[:-8] + bytes(8), lambda _: b"text"])
def test_a_damaged_archive(tmp_path, damage):
    path = archive(tmp_path)
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(UsageError, match=r"not a complete \.tar\.gz"):
        open_run(path)
