"""Finds the node folders of a fleet in which a job left no run."""

import os
import re
from collections.abc import Collection, Iterator
from pathlib import Path

_OUR_JOB_FILES = {"job.log", "job.json"}
_JOB_LOG = re.compile(r".*\.(log|out|err|[oe]\d+)|std(out|err)(\.txt)?", re.IGNORECASE)
_NO_NODE = re.compile(
    r"(.*[-_])?(log|plot|report|result|figure|image|doc|note|script|rule|config|archive|backup|artifact|output)s?"
    r"|tmp|temp|scratch|cache|build|bin|old|html|lost\+found|__pycache__|[\d_.-]{8,}",
    re.IGNORECASE,
)


def nodes_without_a_run(top: Path, occupied: Collection[Path], launches: Collection[Path]) -> Iterator[Path]:
    """`occupied` are the folders with a run's files. A launch's own folder may hold anything, so it is not searched."""
    used = {above for folder in occupied for above in (folder, *folder.parents)}

    def below(folder: Path) -> Iterator[Path]:
        if folder in launches:
            return
        children = sorted(child for child in folder.iterdir() if not child.name.startswith(".") and child.is_dir())
        peers = [child.name for child in children if child in used]
        shapes = set(map(_shape, peers))
        for child in children:
            if child.is_symlink():
                if _shape(child.name) in shapes and not child.resolve().is_relative_to(top.resolve()):
                    yield child
            elif child not in used and _is_a_node(child, peers, shapes):
                yield child
            else:
                yield from below(child)

    return below(top)


def _is_a_node(folder: Path, peers: list[str], shapes: set[str]) -> bool:
    """`peers` are the names of the folders beside it that do hold runs."""
    names = {child.name for child in folder.iterdir()}
    if names & _OUR_JOB_FILES:
        return True
    if not peers or _NO_NODE.fullmatch(folder.name):
        return False
    if _shape(folder.name) in shapes:
        return True
    is_a_word_among_numbers = not re.search(r"\d", folder.name) and all(re.search(r"\d", peer) for peer in peers)
    files = (name for _, _, own in os.walk(folder) for name in own if not name.startswith("."))
    return not is_a_word_among_numbers and all(map(_JOB_LOG.fullmatch, files))


def _shape(name: str) -> str:
    """The same for `gpu01` and `gpu17`, and for `node-a` and `node-b`."""
    return re.sub(r"\d+|(?<=[-_])[a-z]$", "#", name.lower())
