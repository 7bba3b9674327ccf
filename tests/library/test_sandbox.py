"""The sandbox's command and variables, and what `doctor` and a wake say of safety."""

from dataclasses import replace
from decimal import Decimal

import pytest

from fleetrules import Unknown
from fleetrules.agents.confinement import sandbox
from fleetrules.agents.confinement.sandbox import Mount, Sandbox
from fleetrules.model.actions import Mark
from fleetrules.model.rules import Assignment
from fleetrules.operator import doctor
from fleetrules.rules.settings import Settings
from tests.support.build import board_issue, rules, scene

BOX = Sandbox(
    folder="/home/me/lanes/lane-gh7",
    home="/home/me",
    hidden=("/home/me", "/opt/app", "/home/me/lanes"),
    programs=("/usr/bin", "/home/me/.local/bin"),
    lanes_home="/side/home",
    temporary="/side/tmp",
    own=(Mount("/home/me/.codex/sessions", "/side/journal", "write"),),
    read=("/opt/app/.env",),
    write=("/var/cache/npm",),
)
COMMAND = """
--unshare-all --share-net --new-session --cap-drop ALL
--ro-bind-try /bin /bin
--ro-bind-try /etc /etc
--bind /side/home /home/me
--bind /side/journal /home/me/.codex/sessions
--ro-bind-try /home/me/.local/bin /home/me/.local/bin
--tmpfs /home/me/lanes
--bind /home/me/lanes/lane-gh7 /home/me/lanes/lane-gh7
--ro-bind-try /lib /lib
--ro-bind-try /lib32 /lib32
--ro-bind-try /lib64 /lib64
--ro-bind-try /libx32 /libx32
--ro-bind-try /nix/store /nix/store
--ro-bind-try /opt /opt
--tmpfs /opt/app
--ro-bind-try /opt/app/.env /opt/app/.env
--tmpfs /run
--ro-bind-try /sbin /sbin
--ro-bind-try /snap /snap
--ro-bind-try /sys /sys
--bind /side/tmp /tmp
--ro-bind-try /usr /usr
--bind /var/cache/npm /var/cache/npm
--tmpfs /var/tmp
--proc /proc --dev /dev
--remount-ro /home/me/lanes --remount-ro /opt/app --remount-ro /run --remount-ro /
--chdir /home/me/lanes/lane-gh7 -- npm test
"""


def test_the_command():
    assert sandbox.command(BOX, ["npm", "test"], BOX.folder, ends_with_us=False) == COMMAND.split()


def test_the_operators_settings_outrank_what_is_hidden():
    made = {m.target: m for m in sandbox.mounts(replace(BOX, read=("/run",), write=("/opt/app",)))}
    assert made["/run"] == Mount("/run", "/run")
    assert made["/opt/app"] == Mount("/opt/app", "/opt/app", "write")


def test_no_variable_leads_to_the_operators_sessions():
    outside = dict.fromkeys(("SSH_AUTH_SOCK", "XDG_RUNTIME_DIR", "CODEX_HOME", "LANG"), "x")
    inside = sandbox.environment(outside, "/home/me", "/bin", ["CODEX_HOME"])
    assert inside == {"LANG": "x", "HOME": "/home/me", "TMPDIR": "/tmp", "PATH": "/bin"}


def test_ubuntus_refusal_has_its_remedy():
    assert "AppArmor" in sandbox.remedy("bwrap: setting up uid map: Permission denied")
    assert "AppArmor" not in sandbox.remedy("bwrap: Unknown option --cap-drop")


NO = Unknown("confinement = sandbox", "bwrap is not on PATH")


@pytest.mark.parametrize(
    ("level", "problem", "verdict", "words"),
    [
        ("none", None, "warn", 'set confinement = "sandbox"'),
        ("none", NO, "warn", 'set confinement = "guard"'),
        ("guard", NO, "ok", "not its other programs"),
        ("sandbox", NO, "fail", "bwrap is not on PATH"),
        ("sandbox", None, "ok", "in a sandbox"),
    ],
)
def test_the_doctor_recommends_the_strongest_level_that_works(level, problem, verdict, words):
    [finding] = doctor.check_level(Settings(confinement=level), {"guard": None, "sandbox": problem})
    assert (finding.level, words in f"{finding.message} {finding.remedy}") == (verdict, True)


@pytest.mark.parametrize(
    ("last", "local", "is_told"),
    [("4", (), True), ("5", (), False), ("6", (), False), (None, (), False), ("4", ("9",), False)],
)
def test_only_a_cap_that_the_rules_raised_is_told(last, local, is_told):
    given = tuple(Assignment("daily-budget", text) for text in local)
    inputs = scene(
        board_issue(), rules=replace(rules(), assignments=given), last_cap=last and Decimal(last)
    )
    told = [action.marker.text for action in inputs.plan().actions if isinstance(action, Mark)]
    assert told == ["the rules raised the daily budget from $4.00 to $5.00"] * is_told
