"""One whole read of the board: every list paged to its end, in as few requests as it takes.

A list that strangers have made too long for one read holds its own issue, and fails nothing.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace

from fleetrules import Board, GitHubError, Issue, PullRequest
from fleetrules.board import github_json, survey
from fleetrules.board.github_json import MALFORMED, Node, next_cursor
from fleetrules.formats.dependencies import stated_in
from fleetrules.model.board import CLAIMED_LABEL, READY_LABEL, REWORK_LABEL
from fleetrules_shim.adapters.github import graphql
from fleetrules_shim.adapters.github.gh import GitHubFailed
from fleetrules_shim.adapters.github.graphql import LINKED_PULLS, Ask, Batches, Shape, check_size
from fleetrules_shim.adapters.github.threads import Cache, ReadContext, Threads
from fleetrules_shim.system.clock import Clock

_MAX_READY = 10_000
_MAX_OPEN_PULLS = 10_000
_MAX_CONTESTED = 2_000
_BOARD_COMMENT_PAGE = 30
_ISSUE_WEIGHT = 2
_MAX_OUTSIDE_LINKS = 20  # kept for an issue; one is enough to hold it
_RECENTLY_MERGED = 100


class BoardReader:
    """Reads the ready and claimed issues, the board issue, the contested ones and the essential."""

    def __init__(self, reading: ReadContext) -> None:
        self._reading, self._batches = reading, reading.batches
        self._threads = Threads(reading)
        self._edits = _Edits(reading.batches, reading.cache.edited)
        self._pulls = Pulls(reading)
        self._dependencies = _Dependencies(reading.batches)
        self._issues: dict[int, Node | None] = {}
        self._ready: set[int] = set()
        self._unfinished_links: set[int] = set()

    def read(self, clock: Clock) -> tuple[Board, Cache]:
        """The board, and the cache for the next read. Raises GitHubFailed or Stub."""
        batches, cache = self._batches, self._reading.cache
        board_issue, essential = self._reading.board_issue, self._reading.essential
        if cache.second_query_repeats:
            batches.send_early(cache.second_query)
        self._ask_ready(None)
        self._pulls.ask()
        # Most essential issues are on the ready list too. Many are not worth reading twice.
        are_few = _ISSUE_WEIGHT * len(essential) <= batches.shape.page
        self._ask_issues({board_issue, *(essential if are_few else ()), *cache.contested})
        self._pulls.ask_standing(cache.own_pulls)
        self._dependencies.ask(cache.dependencies)
        batches.drain(spare=False)
        self._ask_issues(essential)
        batches.drain(spare=False)
        if self._issues[board_issue] is None:
            detail = f"{batches.full_name} has no issue {board_issue} to be the board issue"
            if not batches.has_issues:
                detail = f"issues are disabled in {batches.full_name}; enable them in its settings"
            raise GitHubFailed(GitHubError("not_found", detail))
        try:
            contested = self._contested()
            self._ask_issues(contested)
            self._pulls.ask_standing(own_pulls := self._pulls.open_for(essential))
            for number in sorted((self._ready | essential) - {board_issue}):
                if node := self._issues[number]:
                    self._edits.need(node)
            known = {n: node["state"] for n, node in self._issues.items() if node}
            known |= {n: pull.state.upper() for n, pull in self._pulls.by_number.items()}
            dependencies = self._dependencies.complete(known)
            batches.drain()
            board = self._board(essential | self._ready | contested, clock)
        except MALFORMED as error:
            raise GitHubFailed(GitHubError("outage", f"a malformed reply: {error!r}")) from error
        learned = Cache(
            repository_id=batches.repository_id,
            viewer=batches.viewer,
            trusted=self._reading.trusted,
            threads=self._threads.to_cache(),
            next_author=self._threads.next_author,
            contested=sorted(contested - self._ready),
            own_pulls=own_pulls,
            dependencies=dependencies,
            page_ends=self._pulls.page_ends,
            edited=sorted(self._edits.needed),
            second_query=batches.second_query,
            second_query_repeats=batches.second_query == cache.second_query != "",
        )
        return board, learned

    def _contested(self) -> set[int]:
        pulls = self._pulls.by_number.values()
        certain, possible = survey.contested_issues(pulls, self._reading.trusts)
        check_size(len(certain), _MAX_CONTESTED, "issues with several pull requests")
        return certain | possible

    def _board(self, numbers: set[int], clock: Clock) -> Board:
        batches, issues, linked = self._batches, [], []
        repository = batches.full_name
        for number in sorted(numbers):
            if (node := self._issues[number]) is None:
                issues.append(Issue(number, state="gone"))
                continue
            node = node | self._edits.history(node)
            if number not in self._ready and number not in self._reading.essential:
                node.pop("body", None)  # anyone can get an issue contested
            issue = github_json.issue(node, repository, ())
            issue = github_json.blocked_by(issue, self._dependencies.open_for(number))
            may_resume = number in self._reading.essential or issue.has_label(REWORK_LABEL)
            comments = self._threads.comments(number, with_prose=may_resume)
            issues.append(replace(issue, comments=comments))
            if number in self._threads.unfinished or number in self._unfinished_links:
                issues[-1] = replace(issues[-1], blocked_by=(github_json.UNREAD,))
            for pull in github_json.linked_pull_requests(node, repository):
                if pull.state == "merged" or pull.repository:
                    linked.append(pull)
                else:
                    self._pulls.link(pull.number, number)
        pulls = (*self._pulls.with_standing(), *linked)
        if unread := self._threads.unfinished:
            # A ruling may be among the comments that we lack, and must not be given again.
            waiting = unread & survey.rival_pulls(pulls).keys()
            issues = [issue for issue in issues if issue.number not in waiting]
        asked_for = self._reading.essential | survey.rival_pulls(pulls).keys()
        issues = [issue for issue in issues if issue.number in asked_for or _is_in_play(issue)]
        now, sample = clock.now(), batches.skew_sample
        github_time = sample[0] + (now - sample[1]) if sample else None
        board = Board(now, tuple(issues), pulls, batches.viewer, github_time)
        return replace(board, repository=repository, default_branch=batches.default_branch)

    def _ask_ready(self, cursor: str | None) -> None:
        def take(page: Node) -> None:
            check_size(page["totalCount"], _MAX_READY, "ready issues")
            for node in page["nodes"]:
                self._ready.add(node["number"])
                self._take_issue(node["number"], node)
            if end := next_cursor(page):
                self._ask_ready(end)

        self._batches.ask(Ask(lambda shape: graphql.ready_issues(shape, cursor), take))

    def _ask_issues(self, numbers: set[int]) -> None:
        for number in sorted(numbers - self._issues.keys()):
            self._ask_issue(number)

    def _ask_issue(self, number: int) -> None:
        def field(shape: Shape) -> str:
            page = _BOARD_COMMENT_PAGE if number == self._reading.board_issue else 10
            return graphql.numbered("issue", number, graphql.issue_fields(shape, page))

        self._batches.ask(Ask(field, lambda node: self._take_issue(number, node), _ISSUE_WEIGHT))

    def _take_issue(self, number: int, node: Node | None) -> None:
        if number in self._issues:
            return
        self._issues[number] = node
        if node is not None:
            self._threads.take(number, node["comments"])
            node["comments"]["nodes"] = []  # the bodies are most of a read's memory
            node["renamed"] = node.pop("timelineItems", None)  # its history has that name too
            if number in self._ready or number in self._reading.essential:
                self._dependencies.note(number, node["body"])
            if _is_insiders(node, self._batches.viewer):  # an agent may read this one for itself
                del node["body"], node["renamed"]
            for name in graphql.NESTED:
                if node.get(name) and (end := next_cursor(node[name])):
                    self._ask_rest(node, name, end)

    def _ask_rest(self, node: Node, name: str, cursor: str) -> None:
        """Ask for the next page of one of an issue's lists."""
        number, listed = node["number"], node[name]

        def field(shape: Shape) -> str:
            return graphql.numbered("issue", number, graphql.nested(name, shape, cursor))

        def take(more: Node) -> None:
            listed["nodes"] += more[name]["nodes"]
            if name == LINKED_PULLS:
                listed["nodes"] = self._worth_keeping(listed["nodes"])
                self._unfinished_links.remove(number)
            if end := next_cursor(more[name]):
                self._ask_rest(node, name, end)

        if name == LINKED_PULLS:  # the one list here to which anyone can add
            self._unfinished_links.add(number)
            self._batches.ask_if_spare(Ask(field, take, weight=2), listed["totalCount"])
        else:
            self._batches.ask(Ask(field, take, weight=2))

    def _worth_keeping(self, links: list[Node | None]) -> list[Node]:
        """The linked pull requests that hold the issue, with only a few of the strangers'."""
        sure, outside = [], []
        for link in filter(None, links):
            ours = link["repository"]["nameWithOwner"] == self._batches.full_name
            if link["state"] == "CLOSED":
                continue
            if self._reading.trusts(link) or (ours and link["state"] == "MERGED"):
                sure.append(link)
            else:
                outside.append(link)
        return sure + outside[:_MAX_OUTSIDE_LINKS]


def _is_insiders(issue: Node, viewer: str) -> bool:
    """Whether the issue's author is trusted, whatever the settings say."""
    return survey.is_insider(github_json.login(issue["author"]), issue["authorAssociation"], viewer)


def _is_in_play(issue: Issue) -> bool:
    """Whether the planner needs this issue.

    One with only `fleet:claimed` is needed if a manager claimed it: that is how we find a reopened
    issue whose claim took `fleet:ready` off.
    """
    wanted = issue.has_label(READY_LABEL) or issue.has_label(REWORK_LABEL)
    only_claimed = issue.has_label(CLAIMED_LABEL) and not wanted
    return not only_claimed or any(map(github_json.has_managers_claim, issue.comments))


class Pulls:
    """Reads the open pull requests and the recently merged ones.

    `page_ends` maps the cursor at which a page of open ones began to the cursor at which it ended.
    """

    def __init__(self, reading: ReadContext) -> None:
        self._reading, self._batches = reading, reading.batches
        self.by_number: dict[int, PullRequest] = {}
        self.page_ends: dict[str, str] = {}
        self._standing: dict[int, Node | None] = {}

    def ask(self, cursor: str | None = None) -> None:
        """Ask for a page of open pull requests.

        If the last read knows where the page ended, the page after it is asked for at the same
        time.
        """
        guess = self._reading.cache.page_ends.get(cursor or "")

        def take(page: Node) -> None:
            check_size(page["totalCount"], _MAX_OPEN_PULLS, "open pull requests")
            if (end := self._take_open(cursor, page)) and end != guess:
                self.ask(end)

        def take_next(page: Node) -> None:
            if self.page_ends.get(cursor or "") == guess and (end := self._take_open(guess, page)):
                self.ask(end)

        self._batches.ask(Ask(lambda shape: graphql.open_pulls(shape, cursor), take))
        if guess:
            self._batches.ask(Ask(lambda shape: graphql.open_pulls(shape, guess), take_next))
        # With each page, or one that is merged while we read would be on neither list.
        self._ask_merged(None, _RECENTLY_MERGED, whole=cursor is None)

    def _take_open(self, cursor: str | None, page: Node) -> str | None:
        """Keep a page, and return the cursor of the next one, if there is one."""
        self._take(page)
        end = next_cursor(page)
        if cursor and end:  # the first request is heavy enough as it is
            self.page_ends[cursor] = end
        return end

    def open_for(self, issues: set[int]) -> list[int]:
        """The open pull requests that our lanes may have made for these issues."""
        by_issue = survey.pulls_by_issue(self.by_number.values())
        pulls = (pull for issue in issues for pull in by_issue.get(issue, ()))
        ours = (p for p in pulls if self._reading.trusts(p) or survey.is_from_a_lane(p))
        return sorted({pull.number for pull in ours if pull.state == "open"})

    def ask_standing(self, numbers: Iterable[int]) -> None:
        """Ask for labels, checks, conflicts and reviews, which are too slow to ask of all."""

        def ask(number: int) -> None:
            def field(shape: Shape) -> str:
                return graphql.numbered("pullRequest", number, graphql.standing_fields(shape))

            self._batches.ask(Ask(field, lambda node: self._standing.update({number: node}), 1))

        for number in sorted(set(numbers) - self._standing.keys()):
            ask(number)

    def with_standing(self) -> Iterator[PullRequest]:
        for number, pull in self.by_number.items():
            node = self._standing.get(number) if pull.state == "open" else None
            yield github_json.with_standing(pull, node) if node else pull

    def link(self, number: int, issue: int) -> None:
        """Note that a pull request closes an issue, which its own unpaged list may not say."""
        if (pull := self.by_number.get(number)) and issue not in pull.closes:
            self.by_number[number] = replace(pull, closes=(*pull.closes, issue))

    def _ask_merged(self, cursor: str | None, wanted: int, *, whole: bool) -> None:
        def take(page: Node) -> None:
            self._take(page)
            left = wanted - len(page["nodes"])
            if whole and left > 0 and (end := next_cursor(page)):
                self._ask_merged(end, left, whole=True)

        size = wanted if whole else 10
        self._batches.ask(Ask(lambda shape: graphql.merged_pulls(shape, cursor, size), take))

    def _take(self, page: Node) -> None:
        for node in page["nodes"]:
            pull = github_json.pull_request(node, self._batches.full_name)
            self.by_number[pull.number] = pull
            closes = node.get(graphql.CLOSES)
            # A stranger's list may be as long as they like, so it is not paged.
            if closes and (end := next_cursor(closes)) and self._reading.trusts(pull):
                self._ask_closes(pull.number, end)

    def _ask_closes(self, number: int, cursor: str) -> None:
        def field(shape: Shape) -> str:
            more = graphql.nested(graphql.CLOSES, shape, cursor)
            return graphql.numbered("pullRequest", number, more)

        def take(node: Node) -> None:
            for issue in github_json.closed_issues(node, self._batches.full_name):
                self.link(number, issue)
            if end := next_cursor(node[graphql.CLOSES]):
                self._ask_closes(number, end)

        self._batches.ask(Ask(field, take, weight=2))


class _Dependencies:
    """Reads whether what the issues' bodies name as dependencies is still open."""

    def __init__(self, batches: Batches) -> None:
        self._batches = batches
        self._stated: dict[int, tuple[int, ...]] = {}
        self._is_open: dict[int, bool] = {}

    def note(self, issue: int, body: str) -> None:
        if stated := stated_in(body, issue):
            self._stated[issue] = stated

    def complete(self, states: dict[int, str]) -> list[int]:
        """Ask about those whose state the read has not shown, and return their numbers."""
        stated = {number for numbers in self._stated.values() for number in numbers}
        self._is_open |= {number: states[number] == "OPEN" for number in stated & states.keys()}
        self.ask(unseen := sorted(stated - states.keys()))
        return unseen

    def ask(self, numbers: Iterable[int]) -> None:
        def ask(number: int) -> None:
            def take(node: Node | None) -> None:
                self._is_open[number] = "OPEN" in (node or {}).values()

            self._batches.ask(Ask(lambda _: graphql.state_of(number), take, weight=0.2))

        for number in sorted(set(numbers) - self._is_open.keys()):
            ask(number)

    def open_for(self, issue: int) -> list[int]:
        return [number for number in self._stated.get(issue, ()) if self._is_open[number]]


class _Edits:
    """Reads who edited an issue and when it was approved, where a stranger may have edited it.

    `expected` are the issues that needed this last time; they go into the first request.
    """

    def __init__(self, batches: Batches, expected: Iterable[int]) -> None:
        self._batches = batches
        self._histories: dict[int, Node] = {}
        self.needed: set[int] = set()
        for number in expected:
            self._ask(number)

    def need(self, issue: Node) -> None:
        """Ask for the issue's history if it matters. Call it once the first answers are in."""
        edited = issue.get("lastEditedAt")
        if not (edited or github_json.renamed_at(issue)) or _is_insiders(
            issue, self._batches.viewer
        ):
            return
        self.needed.add(number := issue["number"])
        if number not in self._histories or self._histories[number].get("lastEditedAt") != edited:
            self._ask(number)

    def history(self, issue: Node) -> Node:
        """The fields to add to an issue; none where an edit cannot matter."""
        if issue["number"] not in self.needed:
            return {"lastEditedAt": None, "renamed": None}
        return {"lastEditedAt": issue.get("lastEditedAt")} | self._histories[issue["number"]]

    def _ask(self, number: int) -> None:
        def field(shape: Shape) -> str:
            return graphql.numbered("issue", number, graphql.history_fields(shape))

        def take(node: Node | None) -> None:
            self._histories[number] = node or {}

        self._batches.ask(Ask(field, take, weight=1))
