"""One checkout has one state folder, from Git Bash, a console or the scheduler."""

import os
import shutil
from pathlib import Path

import pytest

from fleetrules_shim.adapters.state.store import Identity, save_identity
from fleetrules_shim.checkout import config, config_file
from tests.support.build import raised

STATE = ".edda-fleet-manager"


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
    config.remember_folders(local)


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


def test_another_fleets_state_is_not_adopted(checkout, tmp_path, shells):
    (use(tmp_path / "profile" / STATE) / "fleetrules.json").write_text('{"repository": "a/b"}')
    local = opened(checkout, shells[0])
    assert (local.state, config.rival_state_folders(local)) == (tmp_path / "bash" / STATE, [])


def test_state_is_found_under_its_repositorys_earlier_name(checkout, tmp_path, shells):
    state = use(tmp_path / "profile" / STATE)
    (state / "fleetrules.json").write_text('{"repository": "a/new"}')
    save_identity(state, Identity(1, "a/new", ("a/old",)))
    assert opened(checkout, shells[0] | {"EDDA_REPO": "a/old"}).state == state


def test_an_idle_wake_from_a_console_does_not_lead_the_scheduler_astray(checkout, tmp_path, shells):
    bash, console = shells
    state = use(tmp_path / "bash" / STATE)
    wake(checkout, console, rows="")
    wake(checkout, bash)
    assert opened(checkout, bash).receipts == tmp_path / "temp/edda-lanes"
    assert [opened(checkout, shell).state for shell in shells] == [state, state]


def test_two_folders_with_attempts_and_equal_claims_are_refused(checkout, tmp_path, shells):
    bash, console = shells
    wake(checkout, console)
    first, second = tmp_path / "profile" / STATE, use(tmp_path / "bash" / STATE)
    refusal = raised(config.open_config, checkout, bash).unknown
    assert (refusal.place, str(second) in refusal.reason) == (str(first), True)
    first.rename(first.with_name("old"))
    assert opened(checkout, bash).state == second


def test_a_console_does_not_guess_between_two_folders(checkout, tmp_path, shells):
    for home in ("drive", "profile"):
        use(tmp_path / home / STATE)
    assert "and so does" in raised(config.open_config, checkout, shells[1]).unknown.reason


def test_a_leftover_folder_stops_no_wake_but_is_known(checkout, tmp_path, shells):
    bash, console = shells
    state, leftover = use(tmp_path / "bash" / STATE), use(tmp_path / "profile" / STATE)
    wake(checkout, bash)
    for local in (opened(checkout, bash), opened(checkout, console)):
        assert (local.state, config.rival_state_folders(local)) == (state, [leftover])


def test_one_folder_under_two_names_is_no_rival(checkout, tmp_path, shells):
    bash = shells[0] | {"USERPROFILE": str(tmp_path / "temp/../bash")}
    wake(checkout, bash)
    assert config.rival_state_folders(opened(checkout, bash)) == []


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


def test_an_install_notes_the_home_and_leaves_the_receipts_to_the_wakes(checkout, tmp_path, shells):
    bash, console = shells
    config.remember_folders(opened(checkout, bash), wake=False)
    assert folders(checkout, console)[:2] == (
        tmp_path / "bash" / STATE,
        tmp_path / "other-temp/edda-lanes",
    )


def test_a_home_that_is_gone_is_forgotten(checkout, tmp_path, shells):
    bash, console = shells
    wake(checkout, bash)
    shutil.rmtree(tmp_path / "bash")
    assert opened(checkout, console).state == tmp_path / "profile" / STATE


def test_a_note_of_format_1_opens(checkout, tmp_path, shells, monkeypatch):
    sample = Path(__file__).with_name("stored") / "home/1.json"
    shutil.copy(sample, checkout / ".git/fleetrules-home.json")
    monkeypatch.chdir(tmp_path)  # the sample's paths are relative, so as to exist anywhere
    assert opened(checkout, shells[1]).home == (Path("bash"), Path("temp"))


@pytest.mark.parametrize(
    ("text", "advice"),
    [("", "delete it"), ("[]", "delete it"), ('{"format_version": 2}', "upgrade")],
)
def test_a_note_that_cannot_be_read_is_named(checkout, shells, text, advice):
    (path := checkout / ".git/fleetrules-home.json").write_text(text)
    refusal = raised(config.open_config, checkout, shells[0]).unknown
    assert (refusal.place, advice in refusal.reason) == (str(path), True)
