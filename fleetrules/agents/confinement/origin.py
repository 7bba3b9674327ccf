"""How a lane reaches origin: through the guard, and with a token of its own.

Both are git settings in the lane's environment, so the operator's git in that folder is unchanged.
"""

import re
import shlex
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from fleetrules.agents.confinement.guard import repository_at
from fleetrules.agents.environment import GH_TOKENS, LANE_TOKEN

GUARDED = "lane::"  # before an address, it makes git call `git remote-lane`
_LFS_ALIAS = "lane-lfs:"
FOR_LFS = f'[remote "origin"]\nlfsurl = {_LFS_ALIAS}\nlfspushurl = {_LFS_ALIAS}\n'

Setting = tuple[str, str]
_TOKEN_AS_PASSWORD = (
    '!f() { test "$1" != get || { echo username=x-access-token; echo "password=$GH_TOKEN"; }; }; f'
)
# How a login in an address usually begins: with a stock name, or with a token.
_LOGINS = ("x-access-token:", "oauth2:", "git:", "token:", "ghp_", "gho_", "ghs_", "github_pat_")
_HTTP = re.compile(r"(https?://)(?:[^/]*@)?([^/]+)(.*)")
_SSH = re.compile(r"ssh://(?:[^/]*@)?([^/:]+)(?::\d*)?/(.*)|(?:[^/]*@)?([^/:]{2,}):(?!//)/?(.*)")


class Origin(NamedTuple):
    """Origin's addresses as they are written, and the one that git makes of `url` for a fetch.

    `others` are its further `url`s, and what git makes of them all for a push. With
    `rewrites_pushes`, the operator has a `pushInsteadOf` for the whole of `url`, which ties with
    ours, and wins.
    """

    url: str
    push_urls: tuple[str, ...]
    resolved: str
    others: tuple[str, ...] = ()
    rewrites_pushes: bool = False


def github_host(environ: Mapping[str, str]) -> str:
    return environ.get("GH_HOST") or "github.com"


def for_a_password(address: str, host: str) -> str:
    """The address without a login in it, and over https in place of ssh. `host` is GitHub's."""
    if found := _HTTP.fullmatch(address):
        return "".join(found.groups())
    if not (found := _SSH.fullmatch(address)):
        return address
    name, path = filter(None, found.groups())
    # A name without a dot is an alias in the user's ssh settings.
    return f"https://{name.removeprefix('ssh.') if '.' in name else host}/{path}"


def spellings(origin: Origin, repository: str, host: str) -> list[str]:
    """How an address of origin may begin. `repository` is its name on GitHub."""
    known = [origin.url, origin.resolved, for_a_password(origin.resolved, host), *origin.push_urls]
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


def push_url_settings(origin: Origin) -> list[Setting]:
    """Guard the operator's `pushurl`s, which `pushInsteadOf` leaves alone.

    A fetch from the same address then goes through the guard too, which passes it on.
    """
    return [(f"url.{GUARDED}{address}.insteadOf", address) for address in origin.push_urls]


def own_push_url(origin: Origin) -> str:
    """The `pushurl` that outranks the operator's `pushInsteadOf`, where one is needed."""
    return f"{GUARDED}{origin.url}" if origin.rewrites_pushes and not origin.push_urls else ""


def in_this_repository(git_folder: str, include: str) -> Iterator[Setting]:
    """Include a file in all of a repository's worktrees, and not in its submodules."""
    pattern = re.sub(r"[*?[]", r"\\\g<0>", git_folder)
    for below in ("", "/worktrees/*"):
        yield f"includeIf.gitdir:{pattern}{below}.path", include


def lfs_settings(origin: Origin, address: str, include: str) -> Iterator[Setting]:
    """Send Git LFS to `address`, since it cannot read the guard's. `include` holds `FOR_LFS`."""
    if _HTTP.fullmatch(address):
        address = f"{address.rstrip('/').removesuffix('.git')}.git/info/lfs"
    elif not _SSH.fullmatch(address) and "://" not in address:
        address = f"file://{address}"
    yield f"url.{address}.insteadOf", _LFS_ALIAS  # spelt out, the guard's settings would change it
    yield f"includeIf.hasconfig:remote.*.url:{origin.url}.path", include  # in no other repository


def token_settings(origin: Origin, host: str) -> Iterator[Setting]:
    """Make `GH_TOKEN` origin's password, in place of the operator's helpers, keys and headers."""
    address = for_a_password(origin.resolved, host)
    if not (found := _HTTP.fullmatch(address)):
        return
    same = (each for each in origin.push_urls if repository_at(each) == repository_at(address))
    for written in (origin.url, *same):
        yield f"url.{address}.insteadOf", written
        yield f"url.{address}.pushInsteadOf", written
    site = found[1] + found[2]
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
