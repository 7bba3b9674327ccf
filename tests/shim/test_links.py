"""Links lead to where gh reads the board."""

import os

import pytest

from fleetrules_shim.adapters.notifier import issue_link
from fleetrules_shim.adapters.state.store import Identity, save_identity
from fleetrules_shim.checkout import config


def link(checkout, **environ):
    known = {name: value for name, value in os.environ.items() if name != "GH_HOST"}
    local = config.open_config(checkout, known | {"EDDA_REPO": "acme/app"} | environ)
    return issue_link(local, 7)


@pytest.mark.parametrize(
    ("hosts", "origin", "host"),
    [
        ([], "git@alias:acme/app", "github.com"),
        (["git.example"], "git@alias:acme/app", "git.example"),
        (["git.example", "github.com"], "git@git.example:acme/app", "github.com"),
        (["a.example", "b.example"], "git@b.example:acme/app", "b.example"),
        (["a.example", "b.example"], "https://me:key@a.example/acme/app", "a.example"),
    ],
)
def test_the_host_is_ghs(checkout, home, git, hosts, origin, host):
    (home / "hosts.yml").write_text("".join(f"{h}:\n    users:\n        me:\n" for h in hosts))
    git(checkout, "remote", "set-url", "origin", origin)
    assert link(checkout) == f"https://{host}/acme/app/issues/7"
    assert link(checkout, GH_HOST="named.example").startswith("https://named.example/")


def test_a_renamed_repository_is_linked_by_its_new_name(checkout, home):
    (state := home / ".edda-fleet-manager").mkdir()
    save_identity(state, Identity(1, "acme/shop", ("acme/app",)))
    assert link(checkout) == "https://github.com/acme/shop/issues/7"
    assert link(checkout, EDDA_REPO="acme/other") == "https://github.com/acme/other/issues/7"
