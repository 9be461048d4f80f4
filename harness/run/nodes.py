"""Finds the node folders of a fleet that hold no run of their own node."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

_OUR_JOB_FILES = {"job.log", "job.json"}
_JOB_LOG = r"(?i).*\.(log|out|err|[oe]\d+)|(std(out|err)|log|out(put)?)(\.txt)?|core(\.\d+)?"
_ADDRESS = r"\d{1,3}(\.\d{1,3}){3}"
_NO_NODE = (
    r"(?i)(.*[-_])?(log|plot|report|result|figure|image|doc|note|script|rule|config|archive|backup|artifact|output)s?"
    r"|(.*[-_])?([jx]unit|xml|json|csv|html|coverage|summary|history|baselines?|data|(py|c)?tests?|testing)"
    r"|tmp|temp|scratch|cache|build|bin|old|out|ci|latest|last|current|previous|lost\+found|__pycache__"
    rf"|(?!{_ADDRESS}$)[\d_.-]{{8,}}"
)


def nodes_without_a_run(top: Path, occupied: Collection[Path], launches: Collection[Path]) -> Iterator[Path]:
    """`occupied` are the folders with a run's files. A launch's own folder may hold anything, so it is not searched."""
    used = {above for folder in occupied for above in (folder, *folder.parents)}

    def below(folder: Path) -> Iterator[Path]:
        if folder in launches:
            return
        visible = (child for child in folder.iterdir() if not child.name.startswith("."))
        children = sorted(child for child in visible if child.is_dir() or not os.path.exists(child))  # noqa: PTH110
        peers = [child.name for child in children if child in used]
        shapes = set(map(_shape, peers))
        for child in children:
            if child.is_symlink():
                if _is_a_nodes_link(child, top, peers):
                    yield child
            elif child not in used and _is_a_node(child, peers, shapes):
                yield child
            else:
                yield from below(child)

    return below(top)


def why_no_run(link: Path, top: Path) -> str:
    target = Path(os.path.realpath(link))
    if not os.path.exists(link):  # noqa: PTH110 (Path.exists raises where access is denied)
        return f"expected this node's run, found a link to {link.readlink()}, which does not exist"
    if target.is_relative_to(top.resolve()):
        return f"expected this node's own run, found a link to {link.readlink()}"
    return "a link that leads out of the checked folder is not followed; name it on the command line"


def copies_of_other_nodes(top: Path, hosts: Mapping[Path, str]) -> Iterator[tuple[Path, str]]:
    """The runs in one node's folder that are of a node with a folder of its own beside it, each with the cause."""
    places = {run: [one for one in (run, *run.parents) if top in one.parents] for run in hosts}
    homes = {
        (folder.parent, host): folder.name
        for run, host in hosts.items()
        for folder in places[run]
        if is_named_after(folder.name, host)
    }
    for run, host in hosts.items():
        if not any(is_named_after(folder.name, host) for folder in places[run]):
            for folder in places[run]:
                if _shape(homes.get((folder.parent, host), "")) == _shape(folder.name):
                    yield run, f"expected a run of {folder.name}, found one of {host}, which has a folder of its own"


def is_named_after(name: str, host: str) -> bool:
    return name.lower() in (host.lower(), host.lower().partition(".")[0])


def _is_a_nodes_link(link: Path, top: Path, peers: list[str]) -> bool:
    """A link to another place in the checked folder is harmless, unless that place is another node's."""
    alike = [peer for peer in peers if _shape(peer) == _shape(link.name)]
    target = Path(os.path.realpath(link))
    if not os.path.exists(link):  # noqa: PTH110
        words = link.name.isalpha() and not re.fullmatch(_NO_NODE, link.name) and any(map(str.isalpha, peers))
        return bool(alike) or words
    is_another_nodes = any(target.is_relative_to(link.parent.resolve() / peer) for peer in alike)
    return is_another_nodes or (bool(alike) and not target.is_relative_to(top.resolve()))


def _is_a_node(folder: Path, peers: list[str], shapes: set[str]) -> bool:
    """`peers` are the names of the folders beside it that do hold runs."""
    names = {child.name for child in folder.iterdir()}
    if names & _OUR_JOB_FILES:
        return True
    if not peers or re.fullmatch(_NO_NODE, folder.name):
        return False
    if _shape(folder.name) in shapes:
        return True
    is_a_word_among_numbers = not re.search(r"\d", folder.name) and all(re.search(r"\d", peer) for peer in peers)
    files = (name for _, _, own in os.walk(folder) for name in own if not name.startswith("."))
    return not is_a_word_among_numbers and all(re.fullmatch(_JOB_LOG, file) for file in files)


def _shape(name: str) -> str:
    """The same for `gpu01` and `gpu17`, and for `node-a` and `node-b`."""
    return re.sub(r"\d+|(?<=[-_])[a-z]$", "#", name.lower())


def expanded(hosts: str) -> Iterator[str]:
    """`gpu[01-03,07]` as four names, as Slurm reads it."""
    if not (match := re.search(r"\[([\d,-]+)\]", hosts)):
        yield hosts
        return
    for part in match[1].split(","):
        first, _, last = part.partition("-")
        for number in range(int(first), int(last or first) + 1):
            yield from expanded(f"{hosts[: match.start()]}{number:0{len(first)}}{hosts[match.end() :]}")


def is_among(node: str, names: Collection[str]) -> bool:
    return node.lower() in names or f"{node.lower().partition('.')[0]}.*" in names


def names_of_host(host: str) -> tuple[str, str]:
    """What a profile may call it. A host that gives no domain may be of any."""
    short, _, domain = host.lower().partition(".")
    return short, f"{short}.{domain or '*'}"
