"""How a lane reaches origin: through the guard, and with a token of its own.

Both are git settings in the lane's environment, so the operator's git in that folder is unchanged.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fleetrules.agents.environment import GH_TOKENS, LANE_TOKEN
from fleetrules.formats.address import parse

GUARDED = "lane::"  # before an address, it makes git call `git remote-lane`
_LFS_ALIAS = "lane-lfs:"
FOR_LFS = f'[remote "origin"]\nlfsurl = {_LFS_ALIAS}\nlfspushurl = {_LFS_ALIAS}\n'

Setting = tuple[str, str]
_TOKEN_AS_PASSWORD = (
    '!f() { test "$1" != get || { echo username=x-access-token; echo "password=$GH_TOKEN"; }; }; f'
)
# How a login in an address usually begins: with a stock name, or with a token.
_LOGINS = ("x-access-token:", "oauth2:", "git:", "token:", "ghp_", "gho_", "ghs_", "github_pat_")


class Remote(NamedTuple):
    """Origin's addresses as they are written, and the one that git makes of `url` for a fetch.

    `others` are its further `url`s, and what git makes of them all for a push. With
    `rewrites_pushes`, the operator has a `pushInsteadOf` for the whole of `url`, which ties with
    ours, and wins. A shallow or single-branch clone does not track all of its branches.
    """

    url: str
    push_urls: tuple[str, ...]
    resolved: str
    others: tuple[str, ...] = ()
    rewrites_pushes: bool = False
    tracks_all: bool = True


def github_host(environ: Mapping[str, str]) -> str:
    return environ.get("GH_HOST") or "github.com"


def https_address(address: str, host: str, behind_alias: str = "") -> str:
    """The address without a login in it, and over https in place of ssh. `host` is GitHub's.

    An ssh address may name an alias of the user's, and `behind_alias` is the host that ssh would
    connect to. The token goes to that only if it is a proper name, and otherwise to GitHub's.
    """
    found = parse(address)
    if found.is_web:
        return f"{found.site}/{found.path}"
    if not found.is_ssh:
        return address
    name = (behind_alias or found.host).lower().removeprefix("ssh.")
    is_proper = re.fullmatch(r"([\w-]+\.)+[a-z]{2,}", name) and not name.startswith(f"{host}.")
    return f"https://{name if is_proper else host}/{found.path}"


def spellings(origin: Remote, repository: str, host: str) -> list[str]:
    """How an address of origin may begin. `repository` is its name on GitHub."""
    known = [origin.url, origin.resolved, https_address(origin.resolved, host), *origin.push_urls]
    known += origin.others
    for name in (repository, repository.lower()) if repository else ():
        known += [f"{start}{name}" for start in _starts(host)]
    known += [f"file://{address}" for address in known if address.startswith("/")]
    stems = (address.rstrip("/").removesuffix(".git") for address in known)
    return list(dict.fromkeys((origin.url, *origin.others, *stems)))


def _starts(host: str) -> tuple[str, ...]:
    return f"https://{host}/", f"http://{host}/", f"ssh://git@{host}/", f"git@{host}:"


def guard_settings(starts: list[str], helper: str) -> Iterator[Setting]:
    """Send each push to origin through the guard. A hook would not do: `--no-verify` skips it."""
    yield "protocol.lane.allow", "always"
    yield "alias.remote-lane", f"!{shlex.quote(helper)}"
    # An agent whose push fails may well try again with its token in the address.
    logins = [f"{web}://{login}" for web in ("https", "http") for login in _LOGINS]
    for start in (*starts, *logins):
        yield f"url.{GUARDED}{start}.pushInsteadOf", start


def push_url_settings(origin: Remote) -> list[Setting]:
    """Guard the operator's `pushurl`s, which `pushInsteadOf` leaves alone.

    A fetch from the same address then goes through the guard too, which passes it on.
    """
    return [(f"url.{GUARDED}{address}.insteadOf", address) for address in origin.push_urls]


def own_push_url(origin: Remote) -> str:
    """The `pushurl` that outranks the operator's `pushInsteadOf`, where one is needed."""
    return f"{GUARDED}{origin.url}" if origin.rewrites_pushes and not origin.push_urls else ""


def honest_push_settings(origin: Remote, branch: str) -> Iterator[Setting]:
    """Make a plain push send the lane's branch and no more, whatever the operator prefers."""
    yield from (("push.default", "current"), ("push.followTags", "false"))
    yield from (("remote.pushDefault", "origin"), ("remote.origin.mirror", "false"))
    if branch and not origin.tracks_all:  # gh knows by this ref that the branch is pushed
        yield "remote.origin.fetch", f"+refs/heads/{branch}*:refs/remotes/origin/{branch}*"
    if push_url := own_push_url(origin):
        yield "remote.origin.pushurl", push_url


def in_this_repository(git_folder: str, include: str) -> Iterator[Setting]:
    """Include a file in all of a repository's worktrees, and not in its submodules."""
    pattern = re.sub(r"[*?[]", r"\\\g<0>", git_folder)
    for below in ("", "/worktrees/*"):
        yield f"includeIf.gitdir:{pattern}{below}.path", include


def lfs_settings(origin: Remote, address: str, include: str) -> Iterator[Setting]:
    """Send Git LFS to `address`, since it cannot read the guard's. `include` holds `FOR_LFS`."""
    if parse(address).is_web:
        address = f"{address.rstrip('/').removesuffix('.git')}.git/info/lfs"
    elif not parse(address).host and "://" not in address:
        address = f"file://{address}"
    yield f"url.{address}.insteadOf", _LFS_ALIAS  # spelt out, the guard's settings would change it
    yield f"includeIf.hasconfig:remote.*.url:{origin.url}.path", include  # in no other repository


def token_settings(origin: Remote, address: str) -> Iterator[Setting]:
    """Make `GH_TOKEN` origin's password, in place of the operator's helpers, keys and headers.

    `address` is origin's, as `https_address` gives it.
    """
    if not (found := parse(address)).is_web:
        return
    its_own = (found.repository, parse(origin.resolved).repository)
    same = (each for each in origin.push_urls if parse(each).repository in its_own)
    for written in (origin.url, *same):
        yield f"url.{address}.insteadOf", written
        yield f"url.{address}.pushInsteadOf", written
    site = found.site
    yield f"http.{site}/.extraHeader", ""
    yield f"credential.{site}.helper", ""
    yield f"credential.{site}.helper", _TOKEN_AS_PASSWORD


def with_token(environ: Mapping[str, str], token: str) -> dict[str, str]:
    """The variables with this GitHub token, and with no other under any name."""
    names = (*GH_TOKENS, LANE_TOKEN)
    others = {environ.get(name) for name in names} - {""}
    kept = {
        name: value
        for name, value in environ.items()
        if name not in names and (value not in others or name.startswith("GIT_"))
    }
    is_enterprise = github_host(environ) != "github.com"
    return kept | {"GH_TOKEN": token} | ({"GH_ENTERPRISE_TOKEN": token} if is_enterprise else {})
