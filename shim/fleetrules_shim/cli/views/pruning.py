"""What `prune` found, and what it did."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rich.filesize import decimal

from fleetrules.operator.prune import Ruling
from fleetrules_shim.cli.views.screen import Screen, text


def show(
    going: Sequence[Ruling], kept: Sequence[Ruling], failed: Mapping[str, str], *, done: bool
) -> None:
    screen = Screen()
    if not (going or kept or failed):
        screen.line(text("No finished issue has a worktree here."))
        return
    if going:
        screen.heading("Removed" if done else "Clean, with every commit on origin")
        rows = ((Path(r.path).name, decimal(r.size), Path(r.path).parent) for r in going)
        screen.table(("Worktree", ">Size", "In"), (map(text, row) for row in rows), indent=2)
        screen.line()
    if kept:
        screen.heading("Kept")
        why = ((Path(r.path).name, decimal(r.size) if r.size else "", r.detail) for r in kept)
        screen.table(("Worktree", ">Size", "Why"), (map(text, row) for row in why), indent=2)
        screen.line()
    for path, reason in failed.items():
        screen.command("could not remove", path)
        screen.line(text(reason, "red"), indent=4)
        screen.line()
    count, size = f"{len(going)} worktree(s)", decimal(sum(ruling.size for ruling in going))
    if not going:
        screen.heading("Nothing was removed." if done else "Nothing can be removed.")
    elif done:
        screen.heading(f"Removed {count} and freed {size}. Their branches are kept.")
    else:
        screen.heading(f"Removing {count} would free {size}.")
        screen.line(text("Their branches stay. Ignored files in them, such as .env, go too."))
        screen.command("run:", "fleetrules prune --yes")
