"""Finds the nodes of a cluster run whose folders hold no run, or hold the run of another node."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

_OUR_JOB_FILES = {"job.log", "job.json"}
_JOB_LOG = r"(?i).*\.(log|out|err|[oe]\d+)|(std(out|err)|log|out(put)?)(\.txt)?|core(\.\d+)?"
_ADDRESS = r"\d{1,3}(\.\d{1,3}){3}"
_NOT_A_NODE_NAME = (
    r"(?i)(.*[-_])?(log|plot|report|result|figure|image|doc|note|script|rule|config|archive|backup|artifact|output)s?"
    r"|(.*[-_])?([jx]unit|xml|json|csv|html|coverage|summary|history|baselines?|data|(py|c)?tests?|testing)"
    r"|tmp|temp|scratch|cache|build|bin|old|out|ci|latest|last|current|previous|lost\+found|__pycache__"
    rf"|(?!{_ADDRESS}$)[\d_.-]{{8,}}"
)


def nodes_without_a_run(top: Path, occupied: Collection[Path], launches: Collection[Path]) -> Iterator[Path]:
    """Yields the folders under `top` that look like a node's folder but hold no run.

    `occupied` lists the folders that contain profiler output. `launches` lists the run folders, which are not searched
    because a program may create any subfolder there.
    """
    used = {above for folder in occupied for above in (folder, *folder.parents)}

    def below(folder: Path) -> Iterator[Path]:
        if folder in launches:
            return
        visible = (child for child in folder.iterdir() if not child.name.startswith("."))
        children = sorted(child for child in visible if child.is_dir() or not os.path.exists(child))  # noqa: PTH110
        peers = [child.name for child in children if child in used]
        patterns = set(map(_name_pattern, peers))
        for child in children:
            if child.is_symlink():
                if _is_node_link(child, top, peers):
                    yield child
            elif child not in used and _is_a_node(child, peers, patterns):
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
    return "this link leads out of the checked folder, so it is not followed; name it on the command line"


def copies_of_other_nodes(top: Path, hosts: Mapping[Path, str]) -> Iterator[tuple[Path, str]]:
    """Yields each run that seems to have been copied into the wrong node's folder, with a message.

    For example, the folder `gpu02` holds a run that was made on `gpu01`, and `gpu01` has its own folder too.
    """
    places = {run: [one for one in (run, *run.parents) if top in one.parents] for run in hosts}
    folder_of_host = {
        (folder.parent, host): folder.name
        for run, host in hosts.items()
        for folder in places[run]
        if is_named_after(folder.name, host)
    }
    for run, host in hosts.items():
        if not any(is_named_after(folder.name, host) for folder in places[run]):
            for folder in places[run]:
                if _name_pattern(folder_of_host.get((folder.parent, host), "")) == _name_pattern(folder.name):
                    yield run, f"expected a run of {folder.name}, found a run of {host}, which also has its own folder"


def is_named_after(name: str, host: str) -> bool:
    return name.lower() in (host.lower(), host.lower().partition(".")[0])


def _is_node_link(link: Path, top: Path, peers: list[str]) -> bool:
    """True if a symbolic link stands where a node's run folder should be, so that the node has no run of its own.

    An example is a link `gpu02` beside the folder `gpu01`. It counts if it is broken, points into another node's
    folder, or points outside `top`.
    """
    alike = [peer for peer in peers if _name_pattern(peer) == _name_pattern(link.name)]
    target = Path(os.path.realpath(link))
    if not os.path.exists(link):  # noqa: PTH110
        words = link.name.isalpha() and not re.fullmatch(_NOT_A_NODE_NAME, link.name) and any(map(str.isalpha, peers))
        return bool(alike) or words
    is_another_nodes = any(target.is_relative_to(link.parent.resolve() / peer) for peer in alike)
    return is_another_nodes or (bool(alike) and not target.is_relative_to(top.resolve()))


def _is_a_node(folder: Path, peers: list[str], patterns: set[str]) -> bool:
    """True if a folder without a run looks like a node's folder.

    `peers` are the names of its siblings that hold runs.
    """
    names = {child.name for child in folder.iterdir()}
    if names & _OUR_JOB_FILES:
        return True
    if not peers or re.fullmatch(_NOT_A_NODE_NAME, folder.name):
        return False
    if _name_pattern(folder.name) in patterns:
        return True
    is_a_word_among_numbers = not re.search(r"\d", folder.name) and all(re.search(r"\d", peer) for peer in peers)
    files = (name for _, _, own in os.walk(folder) for name in own if not name.startswith("."))
    return not is_a_word_among_numbers and all(re.fullmatch(_JOB_LOG, file) for file in files)


def _name_pattern(name: str) -> str:
    """Returns a node name with its numbering masked, so that `gpu01` equals `gpu17`, and `node-a` equals `node-b`."""
    return re.sub(r"\d+|(?<=[-_])[a-z]$", "#", name.lower())


def expanded(hosts: str) -> Iterator[str]:
    """Expands a Slurm host list, such as `gpu[01-03,07]`, into host names."""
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
    """Returns the short and the fully qualified name under which a site profile may list a host.

    If the host's domain is unknown, the second name ends in `.*`.
    """
    short, _, domain = host.lower().partition(".")
    return short, f"{short}.{domain or '*'}"
