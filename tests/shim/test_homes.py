"""One checkout has one state folder, from Git Bash, a console or the scheduler."""

import os
import shutil
from pathlib import Path

import pytest

from fleetrules_shim.checkout import config, config_file, defaults, entry
from tests.support.build import raised

STATE = ".edda-fleet-manager"
STORED = Path(__file__).with_name("stored")


@pytest.fixture
def shells(tmp_path):
    for name in ("bash", "drive", "profile", "temp", "other-temp"):
        (tmp_path / name).mkdir()
    console = {
        "USERPROFILE": str(tmp_path / "profile"),
        "HOMEDRIVE": str(tmp_path),
        "HOMEPATH": f"{os.sep}drive",
        "TMPDIR": str(tmp_path / "other-temp"),
    }
    return console | {"HOME": str(tmp_path / "bash"), "TMPDIR": str(tmp_path / "temp")}, console


def opened(checkout, environ):
    return config.open_config(checkout, environ)


def folders(checkout, environ):
    local = opened(checkout, environ)
    return local.state, local.receipts, local.lane_root


def use(state, rows="lane-gh7\t7\tx\t2026-09-05T00:00:00Z\n"):
    state.mkdir(exist_ok=True)
    (state / "dispatched.tsv").write_text(rows)
    return state


def wake(checkout, environ, **rows):
    local = opened(checkout, environ)
    use(local.state, **rows)
    config.settle(local)


def everything(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_console_finds_the_folders_of_the_wakes(checkout, tmp_path, shells):
    bash, console = shells
    wanted = (tmp_path / "bash" / STATE, tmp_path / "temp/edda-lanes", tmp_path / "bash/edda-lanes")
    wake(checkout, bash)
    before = everything(tmp_path)
    assert folders(checkout, console) == folders(checkout, bash) == wanted
    assert config.state_folder_for_log(checkout, console) == wanted[0]
    assert everything(tmp_path) == before


def test_git_bash_finds_the_folders_of_wakes_that_had_no_home(checkout, tmp_path, shells):
    bash, console = shells
    wake(checkout, console)
    assert folders(checkout, bash) == folders(checkout, console)
    assert opened(checkout, bash).state == tmp_path / "profile" / STATE


@pytest.mark.parametrize("home", ["anything"])
def test_a_parameter_called_home_leaves_a_test_isolated(tmp_path_factory, home):
    assert Path(os.environ["HOME"]).parent == tmp_path_factory.getbasetemp()
    assert os.environ["GH_HOST"] == "github.localhost"


@pytest.mark.parametrize("used", ["drive", "profile"])
def test_existing_state_is_found_without_a_note(checkout, tmp_path, shells, used):
    for unused in {"drive", "profile"} - {used}:
        use(tmp_path / unused / STATE, rows="")
    state = use(tmp_path / used / STATE)
    assert [opened(checkout, shell).state for shell in shells] == [state, state]


def test_an_idle_wake_from_a_console_does_not_lead_the_scheduler_astray(checkout, tmp_path, shells):
    bash, console = shells
    state = use(tmp_path / "bash" / STATE)
    wake(checkout, console, rows="")
    wake(checkout, bash)
    assert opened(checkout, bash).receipts == tmp_path / "temp/edda-lanes"
    assert [opened(checkout, shell).state for shell in shells] == [state, state]


def test_a_console_does_not_guess_between_two_folders(checkout, tmp_path, shells):
    for home in ("drive", "profile"):
        use(tmp_path / home / STATE)
    assert "and so does" in raised(config.open_config, checkout, shells[1]).unknown.reason


def test_the_search_ends_with_the_first_wake(checkout, tmp_path, shells):
    wake(checkout, shells[0])
    use(tmp_path / "profile" / STATE)
    assert {opened(checkout, shell).state for shell in shells} == {tmp_path / "bash" / STATE}


def test_one_folder_under_two_names_is_no_rival(checkout, tmp_path, shells):
    state = use(tmp_path / "drive" / STATE)
    assert (
        opened(checkout, shells[1] | {"USERPROFILE": str(tmp_path / "temp/../drive")}).state
        == state
    )


def test_redirected_state_is_not_remembered_and_ignores_the_note(checkout, tmp_path, shells):
    bash, console = shells
    suite = console | {"EDDA_MANAGER_STATE": str(tmp_path / "suite")}
    before, alone = everything(checkout), folders(checkout, suite)
    wake(checkout, suite)
    assert everything(checkout) == before
    wake(checkout, bash)
    assert folders(checkout, suite) == alone


def test_settings_win_and_their_tilde_is_the_same_from_any_shell(checkout, tmp_path, shells):
    bash, console = shells
    config_file.config_path().parent.mkdir(parents=True)
    config_file.config_path().write_text(f"[checkouts.'{checkout.as_posix()}']\nstate = '~/mine'\n")
    wake(checkout, bash)
    local = opened(checkout, console | {"EDDA_LANE_ROOT": str(tmp_path / "lanes")})
    assert (local.state, local.lane_root) == (tmp_path / "bash/mine", tmp_path / "lanes")


def test_a_home_that_is_gone_is_forgotten(checkout, tmp_path, shells):
    bash, console = shells
    wake(checkout, bash)
    shutil.rmtree(tmp_path / "bash")
    assert opened(checkout, console).state == tmp_path / "profile" / STATE


def test_the_notes_of_the_first_release_become_the_entry(checkout, tmp_path, shells, monkeypatch):
    shutil.copy(STORED / "home/1.json", checkout / ".git/fleetrules-home.json")
    monkeypatch.chdir(tmp_path)  # the sample's paths are relative, so as to exist anywhere
    use(tmp_path / "bash" / STATE)
    local = opened(checkout, shells[1])
    assert (local.home, local.temporary) == (Path("bash"), Path("temp"))
    shutil.copy(STORED / "entry/1.json", checkout / ".git/fleetrules-entry.json")
    found = config.load_entry(checkout, config_file.ConfigFile())
    assert found[1:] == ("/home/me/app", "utf-8", True, None, "bash", "temp")


def test_the_frozen_entry_and_machines_name_open(checkout, tmp_path):
    shutil.copy(STORED / "checkout/1.json", checkout / ".git/fleetrules.json")
    stored = ("5a17c3e0", "/home/me/app", "utf-8", True, "main", "/home/me", "/tmp")
    assert entry.read_entry(checkout) == stored
    shutil.copy(STORED / "machine/1.json", tmp_path / "machine.json")
    assert defaults.machine_name(tmp_path, "acme/app", config_file.ConfigFile()) == "desk"


@pytest.mark.parametrize(
    ("text", "advice"),
    [("", "delete it"), ("[]", "delete it"), ('{"format_version": 2}', "upgrade")],
)
@pytest.mark.parametrize("name", ["fleetrules", "fleetrules-home", "fleetrules-entry"])
def test_a_note_that_cannot_be_read_is_named(checkout, shells, name, text, advice):
    (path := checkout / f".git/{name}.json").write_text(text)
    refusal = raised(config.open_config, checkout, shells[0]).unknown
    assert (refusal.place, advice in refusal.reason) == (str(path), True)
