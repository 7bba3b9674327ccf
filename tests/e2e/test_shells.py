"""A console without `$HOME` sees the lanes that a wake under Git Bash started."""


def test_a_console_does_not_release_a_running_lane(fleet, github, manager):
    (profile := fleet.root / "profile").mkdir()
    console = {"HOME": "", "USERPROFILE": str(profile)}
    (manager.checkout / ".git/fleetrules.json").unlink()  # as after an upgrade
    github.ready(7)
    fleet.turn(hold=True)
    manager.tick(USERPROFILE=str(profile))
    assert "lane-gh7" in manager.cli("lanes", "--json", **console).out
    assert manager.cli("release", 7, **console).code == 1
    assert (len(github.live_claims(7)), list(profile.glob(".edda*"))) == (1, [])
