"""A git address, in any of its spellings. The guard's programs load this, so it imports little."""

import re
from typing import NamedTuple

_URL = re.compile(r"(\w[\w+.-]*)://(?:([^/]*)@)?(\[[^/]*\]|[^/:]*)(:\d*)?/?(.*)", re.DOTALL)
# One letter before the colon is a Windows drive.
_SHORT_SSH = re.compile(r"(?:([^/\\]*)@)?([^/\\:]{2,}):/?(.*)", re.DOTALL)


class Address(NamedTuple):
    """A folder on this machine has only a `path`. `port` has its colon."""

    scheme: str = ""
    login: str = ""
    host: str = ""
    port: str = ""
    path: str = ""

    @property
    def is_ssh(self) -> bool:
        return "ssh" in self.scheme

    @property
    def is_web(self) -> bool:
        return self.scheme in ("http", "https")

    @property
    def site(self) -> str:
        return f"{self.scheme}://{self.host}{self.port}"

    @property
    def name(self) -> str:
        """The path as GitHub names the repository."""
        return self.path.replace("\\", "/").rstrip("/").removesuffix(".git").rstrip("/")

    @property
    def repository(self) -> str:
        """The host and the name, which are the same for every spelling of the address."""
        return f"{self.host}/{self.name}".lower() if self.host else self.name


def parse(text: str) -> Address:
    if text.startswith("file://"):
        return Address(path=text.removeprefix("file://"))
    if found := _URL.fullmatch(text):
        return Address(*found.groups(""))
    if found := _SHORT_SSH.fullmatch(text):
        return Address("ssh", found[1] or "", found[2], "", found[3])
    return Address(path=text)


def without_login(text: str) -> str:
    """The address without a password, user or query, which may be a token. ssh keeps its user."""
    found = parse(text)
    if not (found.host and "://" in text):
        return text
    user = f"{found.login.partition(':')[0]}@" if found.is_ssh and found.login else ""
    return f"{found.scheme}://{user}{found.host}{found.port}/{found.path}".partition("?")[0]
