"""The busy board that the benchmark times and a test counts requests on."""

from tests.support.github import BOARD, stamp


def lay(github, scale):
    """For each unit: 20 claimed issues with a dependency, 30 pull requests and 2 collisions."""
    for minutes in range(min(1000 * scale, 2200), 0, -1):
        github.comment(BOARD, "a note " * 60, at=stamp(60 * minutes))
    for number in range(1000, 1000 + 20 * scale):
        github.ready(number, body=f"Depends on #{number + 19_010}")
        for _ in range(8):
            github.comment(number, "a line of discussion\n" * 12, at=stamp(3600))
        github.comment(number, "taking: docs/worker-1 at 2026-09-05T00:00:00Z", at=stamp(1800))
    for index in range(30 * scale):
        delivers = 20_000 + (index // 2 if index < 4 * scale else index)
        github.issue(20_000 + index)
        github.pull(40_000 + index, f"feat/gh{delivers}-{index}", files=index % 9)
