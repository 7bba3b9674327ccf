import re


def test_the_demo_tells_its_whole_story_and_leaves_nothing(cli, home, monkeypatch):
    monkeypatch.setenv("EDDA_MANAGER_STATE", str(home / "real-state"))
    monkeypatch.setenv("EDDA_MANAGER_MAX_LANES", "0")
    code, out, err = cli("demo")
    for line in (
        "dispatched #7 as lane-gh7",
        "repairing #7: its checks fail",
        "skip #7: an open delivery PR",
        "reaped lane lane-gh8",
        "R2 collision on #9 resolved: keep #92",
        "R8 rule appended to",
        "BLOCKED-BY-RULE daily budget",
    ):
        assert f"manager-tick: {line}" in err
    assert (code, "dispatched #10" in err, list(home.iterdir())) == (0, False, [])
    assert re.findall(r"cost today \$(\S+)", out)[-1] == "0.60"
