"""What `init` decides."""

import pytest

from fleetrules.board import identity
from fleetrules.operator import first_day
from fleetrules.operator.first_day import command_words
from tests.library.situations import status_of
from tests.support.build import STRANGER, issue, said


@pytest.mark.parametrize(
    ("origin", "name"),
    [
        ("https://me:token@github.com/Acme/app.js.git/", "acme/app.js"),
        ("git@github.com:acme/app.git", "acme/app"),
        ("ssh://git@ghe.example:2222/acme/app", "acme/app"),
        ("git@github.com-work:acme/app.git", "acme/app"),
        ("work:acme/app", "acme/app"),
        ("https://gitlab.com/acme/app", ""),
        ("/srv/acme/app", ""),
        ("srv/acme/app", ""),
        ("C:\\acme\\app", ""),
        ("file://srv/acme/app", ""),
        ("https://example.com/group/sub/app", ""),
    ],
)
def test_the_repository_in_origins_address(origin, name):
    assert identity.repository_of(origin, ["ghe.example"]) == name


@pytest.mark.parametrize(
    ("host", "name"), [("Ana's MacBook.local", "ana-s-macbook"), ("辦公室", "desk"), ("b7", "b7")]
)
def test_any_hosts_name_gives_a_machines_name(host, name):
    assert identity.name_of_host(host) == name
    assert identity.name_of_host(host, {name, f"{name}-2"}) == f"{name}-3"


OURS = {"title": "Fleet board", "author": "operator"}
FORGED = said(status_of("docs", 1).body, **STRANGER)


@pytest.mark.parametrize(
    ("issues", "board"),
    [
        ([issue(3, **OURS), issue(5, status_of("a", 90)), issue(4, status_of("b", 5))], 4),
        ([issue(9, **OURS), issue(3, **OURS), issue(4, FORGED)], 3),
        ([issue(2, title="Fleet board", **STRANGER), issue(3, state="closed", **OURS)], None),
    ],
)
def test_the_board_that_is_there_already(issues, board):
    assert first_day.existing_board(issues, "operator") == board


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("uv run pytest -k 'a or b*'", ["uv", "run", "pytest", "-k", "a or b*"]),
        ("npm ci && npm run build", ["sh", "-c", "npm ci && npm run build"]),
        ("source env; pytest", ["bash", "-c", "source env; pytest"]),
        ("pytest # fast", ["sh", "-c", "pytest # fast"]),
        ("CI=1 npm test", ["sh", "-c", "CI=1 npm test"]),
        ('["npm", "test"]', ["npm", "test"]),
        (r".venv\Scripts\pytest -q", [r".venv\Scripts\pytest", "-q"]),
    ],
)
def test_a_command_is_taken_as_people_type_it(line, words):
    assert command_words(line, on_windows=True) == words
