"""The bubblewrap command that runs a program in a lane's sandbox, made from paths.

The sandbox starts empty, and each mount adds to it. A deeper mount lies on top of a shallower one,
so a folder can be hidden inside a readable one, and a lane's own shown inside that.
"""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Literal, NamedTuple

TEMPORARY = "/tmp"
SYSTEM = (
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/etc", "/opt", "/sys"),
    *("/nix/store", "/snap"),
)
# These lead to the operator's sessions, keys and folders, none of which is inside.
_LEFT_OUTSIDE = (
    *("SSH_*", "GIT_SSH*", "GIT_ASKPASS", "GNUPGHOME", "DBUS_*", "DISPLAY", "WAYLAND_DISPLAY"),
    *("XDG_*", "TMP", "TEMP"),
)
_NO_NAMESPACES = r"uid map|namespace|Permission denied|Operation not permitted"


class Mount(NamedTuple):
    """What is at `target` inside. Without a `source`, that is an empty folder in memory."""

    target: str
    source: str = ""
    access: Literal["read", "write"] = "read"


@dataclass(frozen=True, kw_only=True)
class Sandbox:
    """What a sandbox shows. All paths are absolute, and all but the `SYSTEM`'s exist.

    `lanes_home` stands at the path of the operator's `home`, and `temporary` at /tmp; without them
    those are empty. `programs` are read where they are. `own` are the lane's further mounts, such
    as its brief. `read` and `write` are the operator's settings, and outrank `hidden`.
    """

    folder: str
    home: str
    hidden: tuple[str, ...]
    programs: tuple[str, ...] = ()
    lanes_home: str = ""
    temporary: str = ""
    own: tuple[Mount, ...] = ()
    read: tuple[str, ...] = ()
    write: tuple[str, ...] = ()


def mounts(box: Sandbox) -> list[Mount]:
    """The mounts, in the order in which they must be made."""
    granted = (*box.read, *box.write)
    hidden = (path for path in ("/run", *box.hidden) if not any(_within(path, g) for g in granted))
    ranked = (  # of two for the same place, the later counts
        *(Mount(path, path) for path in (*SYSTEM, *box.programs)),
        *map(Mount, hidden),
        Mount("/var/tmp", "", "write"),
        Mount(TEMPORARY, box.temporary, "write"),
        Mount(box.home, box.lanes_home, "write"),
        *box.own,
        *(Mount(path, path) for path in box.read),
        *(Mount(path, path, "write") for path in (*box.write, box.folder)),
    )
    made: list[Mount] = []
    for mount in sorted({each.target: each for each in ranked}.values(), key=_depth_first):
        below = enclosing(made, mount.target)
        is_shown = below is not None and below.source == below.target and below.access == "read"
        # What shows already needs no mount, which would fail if its place is a link.
        if not (is_shown and mount == Mount(mount.target, mount.target)):
            made.append(mount)
    return made


def enclosing(made: Iterable[Mount], path: str) -> Mount | None:
    """The mount in which this path lies."""
    around = (each for each in made if each.target != path and _within(path, each.target))
    return max(around, key=lambda mount: len(mount.target), default=None)


def command(box: Sandbox, words: Sequence[str], cwd: str, *, ends_with_us: bool) -> list[str]:
    """bwrap's arguments to run `words`. Unless it `ends_with_us`, a server may stay behind."""
    arguments = ["--unshare-all", "--share-net", "--new-session", "--cap-drop", "ALL"]
    if ends_with_us:
        arguments.append("--die-with-parent")
    made = mounts(box)
    for target, source, access in made:
        bind = "--bind" if access == "write" else "--ro-bind-try"
        arguments += [bind, source, target] if source else ["--tmpfs", target]
    arguments += ["--proc", "/proc", "--dev", "/dev"]
    # Last, since the mounts inside these need folders to be made.
    for target in (*(m.target for m in made if m == Mount(m.target)), "/"):
        arguments += ["--remount-ro", target]
    return [*arguments, "--chdir", cwd, "--", *words]


def environment(
    environ: Mapping[str, str], home: str, path: str, moved: Iterable[str] = ()
) -> dict[str, str]:
    """The variables inside. `moved` name an agent's folder, which is in the lanes' home there."""
    patterns = (*_LEFT_OUTSIDE, *moved)
    kept = {k: v for k, v in environ.items() if not any(fnmatchcase(k, p) for p in patterns)}
    return kept | {"HOME": home, "TMPDIR": TEMPORARY, "PATH": path}


def remedy(complaint: str) -> str:
    """What to do when bwrap fails with these words."""
    if re.search(_NO_NAMESPACES, complaint):
        return (
            "let bwrap make user namespaces (on Ubuntu 24.04, with an AppArmor profile:"
            " see docs/safety.md), or set confinement = guard"
        )
    return "mend that, or set confinement = guard"


def _within(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def _depth_first(mount: Mount) -> list[str]:
    return mount.target.rstrip("/").split("/")
