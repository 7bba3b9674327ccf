"""What a lane's git and gh may do, and the git settings that bring a push before the guard."""

import itertools
import json
import shlex

import pytest

from fleetrules.agents.confinement import origin
from fleetrules.agents.confinement.guard import Desk, check_gh, check_git, check_push
from fleetrules.agents.confinement.origin import Remote
from fleetrules.agents.environment import LANE_TOKEN
from fleetrules.formats.address import parse

QUERY = 'query($n: Int) { repository(name: "mutation {") { issue(number: $n) { title } } }'
MUTATION = "mutation { mergePullRequest(input: {}) { clientMutationId } }"
FILES = {"read.graphql": QUERY, "write.graphql": MUTATION, "-": MUTATION, "torn.json": "{"}
FILES |= {"read.json": json.dumps({"query": QUERY}), "write.json": json.dumps({"query": MUTATION})}


def gh(line):
    return check_gh(shlex.split(line), FILES.get)


@pytest.mark.parametrize(
    "line",
    [
        "",
        "--version",
        "pr",
        "pr merge --help",
        "issue view 7 --comments",
        "-R acme/app pr list --label fleet:ready",
        "pr --repo acme/app checks 9 --watch",
        "run view 12 --log-failed",
        "search issues merge",
        "auth git-credential get",
        "pr checkout 9",
        "repo read-file README.md",
        "repo license view mit",
        "repo gitignore",
        "agent-task list",
        "issue create --title Later --blocked-by 7",
        "pr create --title 'gh pr merge' --body '--label fleet:ready' --label bug",
        "pr create -dlbug --fill",
        "pr edit 9 --add-label 'bug,docs' --body fleet:ready",
        "pr ready 9",
        "pr comment 9 --body-file -",
        "pr review 9 --comment --body 'do not -a'",
        "issue create --title Later",
        "issue comment 7 -b 'blocked: which parser?'",
        "api repos/acme/app/pulls/9/comments --paginate --jq '.[].body'",
        "api -X GET search/issues -f q=merge",
        "api --method=get search/issues -F per_page=1",
        "api -iXHEAD user",
        f"api graphql -f query='{QUERY}' -F n=7",
        "api graphql -f query='{ viewer { login } }' -f mutation=x",
        "api graphql -f query='# mutation\nfragment F on User { login } query { viewer { ...F } }'",
        "api graphql -F query=@read.graphql",
        "api /graphql --input read.json",
    ],
)
def test_gh_may(line):
    assert gh(line) is None


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("pr merge 9 --squash --auto", "does not merge"),
        ("pr merge 9 --body --help", "does not merge"),
        ("pr close 9", "does not merge"),
        ("issue close 7", "does not merge"),
        ("pr review 9 --approve", "does not merge"),
        ("pr review 9 -ab fine", "does not merge"),
        ("pr review 9 --request-changes -b no", "does not merge"),
        ("pr edit 9 --add-label fleet:rework", "`fleet:` label"),
        ("pr edit 9 --remove-label='bug, Fleet:Claimed'", "`fleet:` label"),
        ("pr create -dlfleet:ready", "`fleet:` label"),
        ("pr create --a-later-switch --label fleet:ready", "`fleet:` label"),
        ("issue new -l=fleet:ready", "`fleet:` label"),
        ("issue create -t Later --blocking 8", "another issue wait"),
        ("issue create --parent=8", "another issue wait"),
        ("repo autolink delete 1", "may read, open"),
        ("agent-task create 'view it'", "may read, open"),
        ("issue comment 7 --edit-last -b mine", "post a new one"),
        ("issue edit 7 --add-label fleet:ready", "may read, open"),
        ("label delete bug", "may read, open"),
        ("repo edit --visibility public", "may read, open"),
        ("workflow run deploy", "may read, open"),
        ("release create v1", "may read, open"),
        ("auth logout", "may read, open"),
        ("land 9", "may read, open"),  # an alias or an extension
        ("api -X PUT repos/acme/app/pulls/9/merge", "only reads"),
        ("api repos/acme/app/pulls/9/merge -XPUT", "only reads"),
        ("api --method=delete repos/acme/app/git/refs/heads/main", "only reads"),
        ("api -X GET -X PATCH repos/acme/app", "only reads"),
        ("api repos/acme/app/issues/7/labels -f 'labels[]=bug'", "only reads"),
        ("api repos/acme/app/issues --field=title=x", "only reads"),
        ("api repos/acme/app/issues --input read.json", "only reads"),
        (f"api graphql -f query='{MUTATION}'", "only reads"),
        (f"api graphql --raw-field='query={QUERY} {MUTATION}'", "only reads"),
        (f"api https://api.github.com/graphql -fquery='# query\n{MUTATION}'", "only reads"),
        ("api graphql -F query=@write.graphql", "only reads"),
        ("api graphql -F query=@-", "only reads"),
        ("api graphql --input write.json", "only reads"),
        ("api graphql --input torn.json", "could not be checked"),
        ("api graphql -F query=@a-pipe", "could not be checked"),
    ],
)
def test_gh_may_not(line, advice):
    assert advice in gh(line).advice


@pytest.mark.parametrize(
    ("command", "flags", "refused"),
    [
        ("pr merge", ["9", "-R acme/app", "--subject view", "--admin=true"], "gh pr merge"),
        ("pr edit", ["9", "-R acme/app", "--add-label fleet:ready", "-b list"], "gh pr edit"),
        ("pr view", ["9", "-R acme/app", "--jq merge", "--json=title"], None),
        ("api", ["user", "-X PATCH", "-H 'Accept: GET'", "--jq=."], "gh api -X PATCH user"),
        ("api", ["user", "-X GET", "-f a=b", "-H 'X: -X POST'"], None),
    ],
)
def test_the_order_of_ghs_flags_does_not_matter(command, flags, refused):
    number, words = flags[0], command.split()
    for order in itertools.permutations([*words, *flags]):
        if [word for word in order if word in (*words, number)] == [*words, number]:
            refusal = gh(" ".join(order))
            assert (refusal and refusal.what) == refused, order


@pytest.mark.parametrize(
    ("ref", "deletes", "rewrites", "refused"),
    [
        ("refs/heads/fleet/gh7", False, False, None),
        ("refs/heads/fleet/gh7-docs", False, False, None),
        ("refs/heads/fleet/gh70", False, False, "git push to fleet/gh70"),
        ("refs/heads/main", False, False, "git push to main"),
        ("refs/tags/fleet/gh7", False, False, "git push to refs/tags/fleet/gh7"),
        ("refs/heads/fleet/gh7", False, True, "git push --force to fleet/gh7"),
        ("refs/heads/fleet/gh7", True, False, "git push --delete fleet/gh7"),
    ],
)
def test_a_push(ref, deletes, rewrites, refused):
    refusal = check_push("fleet/gh7", ref, deletes=deletes, rewrites=rewrites)
    assert (refusal and refusal.what) == refused


DESK = Desk("fleet/gh7", True, ["main", "mine", "fleet/gh7"], ["review"], {"pop": "stash pop"})


@pytest.mark.parametrize(
    "line",
    [
        "",
        "-C stash status",
        "commit -m 'stash clear'",
        "stash list",
        "stash apply 0123abc",
        "stash --help",
        "remote -v",
        "remote get-url origin",
        "config remote.origin.url",
        "config --get-regexp remote.origin.url github",
        "config -f .lfsconfig remote.origin.lfsurl x",
        "config user.name Lane",
        "branch --contains main",
        "branch -D scratch fleet/gh7-old",
        "branch -f fleet/gh7 main",
        "branch -dr origin/mine",
        "checkout -B fleet/gh7 main",
        "switch -c scratch main",
        "update-ref refs/heads/fleet/gh7 refs/heads/main",
        "reflog show stash",
        "worktree remove ../scratch",
    ],
)
def test_git_may(line):
    assert check_git(shlex.split(line), DESK) is None


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("stash", "one stash"),
        ("-c a=b -C . --no-pager stash -m list", "one stash"),
        ("stash apply", "one stash"),
        ("stash clear", "one stash"),
        ("pop", "one stash"),
        ("update-ref -d refs/stash", "one stash"),
        ("reflog expire --expire=now --all", "one stash"),
        ("remote set-url origin https://me:secret@example.invalid", "Use `origin` as it is"),
        ("remote -v rm origin", "Use `origin` as it is"),
        ("config remote.origin.url secret", "Use `origin` as it is"),
        ("config unset remote.origin.fetch", "Use `origin` as it is"),
        ("config url.https://secret@x/.insteadOf y", "Use `origin` as it is"),
        ("branch -D scratch mine", "`mine` is not yours"),
        ("branch --delete fleet/gh70", "`fleet/gh70` is not yours"),
        ("branch -M main", "`main` is not yours"),
        ("branch -f main HEAD", "`main` is not yours"),
        ("checkout -qB main origin/main", "`main` is not yours"),
        ("update-ref -d refs/heads/mine", "`mine` is not yours"),
        ("worktree remove --force ../lane-gh8/", "somebody's work"),
        ("worktree remove review", "somebody's work"),
    ],
)
def test_git_may_not_where_worktrees_share(line, advice):
    refusal = check_git(shlex.split(line), DESK)
    assert (advice in refusal.advice, "secret" in refusal.what) == (True, False)
    assert check_git(shlex.split(line), DESK._replace(is_shared=False)) is None


@pytest.mark.parametrize(
    "line", ["remote set-url --push origin x", "config remote.origin.pushURL x"]
)
def test_no_lane_gives_origin_a_push_address_that_skips_the_guard(line):
    assert check_git(line.split(), DESK._replace(is_shared=False))


def test_a_refusal_says_what_to_do_instead():
    refusal = check_push("fleet/gh7", "refs/heads/main", deletes=False, rewrites=False)
    assert str(refusal) == (
        "fleetrules refused `git push to main`."
        " A lane pushes only its own branch: `git push origin HEAD:fleet/gh7`."
    )


@pytest.mark.parametrize(
    "address",
    [
        "https://github.com/acme/app.git",
        "https://x-access-token:secret@github.com/acme/app/",
        "ssh://git@github.com:22/acme/app",
        "git@github.com:acme/app.git",
    ],
)
def test_each_spelling_of_origin_is_guarded(address):
    assert parse(address).repository == "github.com/acme/app" != parse(f"{address}-docs").repository
    assert origin.https_address(address, "github.com").startswith("https://github.com/acme/app")
    ours = Remote(address, (), address)
    starts = origin.spellings(ours, "acme/app", "github.com")
    assert {address, "https://github.com/acme/app", "git@github.com:acme/app"} <= set(starts)


@pytest.mark.parametrize(
    ("written", "behind_alias", "host"),
    [
        ("work", "", "github.com"),
        ("github.com-work", "", "github.com"),
        ("github.com.work", "", "github.com"),
        ("work.github.com", "ssh.github.com", "github.com"),
        ("tunnel", "127.0.0.1", "github.com"),
        ("work", "ghe.example", "ghe.example"),
    ],
)
def test_a_token_is_never_offered_to_an_ssh_alias(written, behind_alias, host):
    address = origin.https_address(f"git@{written}:acme/app", "github.com", behind_alias)
    assert address == f"https://{host}/acme/app"


@pytest.mark.parametrize(
    ("address", "server"),
    [
        ("https://github.com/acme/app", "https://github.com/acme/app.git/info/lfs"),
        ("git@github.com:acme/app.git", "git@github.com:acme/app.git"),
        ("/srv/origin", "file:///srv/origin"),
    ],
)
def test_git_lfs_keeps_its_server(address, server):
    settings = dict(origin.lfs_settings(Remote(address, (), address), address, "/lfs"))
    assert settings[f"url.{server}.insteadOf"] in origin.FOR_LFS


def test_a_lane_with_its_own_token_has_none_of_the_managers():
    managers = {"GH_TOKEN": "strong", "GITHUB_TOKEN": "other", "MY_COPY": "strong", "A": "b"}
    given = origin.with_token(managers | {LANE_TOKEN: "weak"}, "weak")
    assert given == {"A": "b", "GH_TOKEN": "weak"}
    assert origin.with_token({"GH_HOST": "ghe.example"}, "weak")["GH_ENTERPRISE_TOKEN"] == "weak"


@pytest.mark.parametrize(
    "address", ["git@github.com:acme/app", "https://me:pw@github.com/acme/app"]
)
def test_the_lanes_token_is_origins_only_password(address):
    web = origin.https_address(address, "github.com")
    settings = list(origin.token_settings(Remote(address, (), address), web))
    assert ("url.https://github.com/acme/app.insteadOf", address) in settings
    reset, ours = (
        text for name, text in settings if name == "credential.https://github.com.helper"
    )
    assert (reset, "password=$GH_TOKEN" in ours) == ("", True)
