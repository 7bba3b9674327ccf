"""A stand-in for GitHub: one repository, with the GraphQL and REST that fleetrules uses."""

import functools
import itertools
import re
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import graphql

REPO, BOARD, VIEWER = "acme/app", 1, "operator"
OPENED = "2026-01-01T00:00:00Z"


class Refusal(Exception):
    """Its arguments are the GraphQL error type and the message."""


@functools.cache
def schema(lacks):
    """Without the fields, and the arguments written as `field(argument)`, in `lacks`."""
    text = Path(__file__).with_name("github.graphql").read_text(encoding="utf-8")
    for name in lacks:
        field, _, argument = name.removesuffix(")").partition("(")
        if argument:
            text = re.sub(rf"({field}\(.*), {argument}: [^,)]*", r"\1", text)
        else:
            text = re.sub(rf"  {field}\b.*", "", text)
    return graphql.build_schema(text)


def as_github_words_it(error):
    if found := re.match(r"Cannot query field '(\w+)' on type '(\w+)'", error["message"]):
        message = f"Field '{found[1]}' doesn't exist on type '{found[2]}'"
        details = {"code": "undefinedField", "typeName": found[2], "fieldName": found[1]}
    elif found := re.match(r"Unknown argument '(\w+)' on field '\w+\.(\w+)'", error["message"]):
        message = f"Field '{found[2]}' doesn't accept argument '{found[1]}'"
        details = {"code": "argumentNotAccepted", "name": found[2], "argumentName": found[1]}
    else:
        return error
    return error | {"message": message, "extensions": details}


def stamp(seconds_ago=0):
    return f"{datetime.now(UTC) - timedelta(seconds=seconds_ago):%Y-%m-%dT%H:%M:%SZ}"


class GitHub:
    def __init__(self):
        self.items, self.associations = {}, {VIEWER: "OWNER"}
        self.lacks = self.forbidden = ()  # fields that the server lacks, or the token may not read
        self.name, self.former_names = REPO, []
        self.others = {}  # the ids of other repositories, which look just like this one
        self.settings = {"viewerPermission": "WRITE", "isArchived": False, "hasIssuesEnabled": True}
        self.branch_rules = []  # the kinds of rule that rulesets put on `main`
        self.label_names = ["fleet:ready", "fleet:rework", "fleet:claimed"]
        self.now = stamp
        self._ids = itertools.count(2**32)
        self.issue(BOARD)

    def issue(self, number, labels=(), **fields):
        defaults = {
            "title": "Work",
            "body": "",
            "renamed": [],  # as `edits`
            "state": "OPEN",
            "branch": None,
            "author": VIEWER,
            "home": REPO,
        }
        defaults |= {"files": 1, "closes": [], "blocked_by": [], "hidden": False}
        defaults |= {
            "children": [],
            "assignees": [],
            "draft": False,
            "fork": False,
            "locked": False,
        }
        defaults |= {"head": "", "base": "main", "base_checks": None, "contexts": []}
        # A review is (state, association).
        defaults |= {"checks": None, "mergeable": "UNKNOWN", "decision": None, "reviews": []}
        # Oldest first: the body's edits as (editor, time), and labels put on as (name, time).
        defaults |= {"edits": [], "labelled": [(name, OPENED) for name in labels]}
        self.items[number] = SimpleNamespace(
            number=number, labels=[*labels], comments=[], **defaults | fields
        )
        return self.items[number]

    def ready(self, number, labels=(), **fields):
        return self.issue(number, ["fleet:ready", *labels], **fields)

    def pull(self, number, branch, **fields):
        return self.issue(number, branch=branch, **fields)

    def comment(self, number, body, author=VIEWER, at=None):
        at = at or self.now()
        made = SimpleNamespace(id=next(self._ids), body=body, author=author, created=at, updated=at)
        self.items[number].comments.append(made)
        return made

    def edit(self, comment, body):
        comment.body, comment.updated = body, self.now()

    def rename(self, name):
        self.former_names.append(self.name)
        self.name = name

    def label(self, number, name):
        item = self.items[number]
        if name not in item.labels:
            item.labels.append(name)
            item.labelled.append((name, self.now()))

    def bodies(self, number):
        return [comment.body for comment in self.items[number].comments]

    def live_claims(self, number):
        return [body for body in self.bodies(number) if body.startswith("taking:")]

    def answer(self, method, path, sent):
        """The status and the JSON of a reply."""
        if path == "/graphql":
            return 200, self._graphql(sent["query"], sent.get("variables"))
        if any(path.startswith(f"/repos/{name}/") for name in self.former_names):
            return 307, {"message": "Moved Permanently"}
        if path == f"/repos/{self.name}/labels":
            self.label_names.append(sent["name"])
            return 201, {"name": sent["name"]}
        if path == f"/repos/{self.name}/issues":
            made = self.issue(max(self.items, default=0) + 1, title=sent["title"])
            return 201, {"number": made.number}
        if path == f"/repos/{self.name}/branches/main":
            return 200, {"protected": bool(self.branch_rules), "protection": {"enabled": False}}
        if path == f"/repos/{self.name}/rules/branches/main":
            return 200, [{"type": kind, "ruleset_id": 1} for kind in self.branch_rules]
        if path == f"/repos/{self.name}/rulesets/1":
            return 200, {"current_user_can_bypass": "never"}
        match method, path.removeprefix(f"/repos/{self.name}/issues/").split("/"):
            case "POST", [number, "comments"]:
                return 201, {"id": self.comment(int(number), sent["body"]).id}
            case "PATCH", ["comments", id] if comment := self._comment(id):
                self.edit(comment, sent["body"])
                return 200, {"id": comment.id}
            case "POST", [number, "labels"]:
                for name in sent["labels"]:
                    self.label(int(number), name)
                return 200, []
            case "DELETE", [number, "labels", name] if name in self.items[int(number)].labels:
                self.items[int(number)].labels.remove(name)
                return 200, []
        return 404, {"message": "Not Found"}

    def _comment(self, id):
        found = (c for item in self.items.values() for c in item.comments if str(c.id) == id)
        return next(found, None)

    def _graphql(self, query, variables):
        root = {"viewer": {"login": VIEWER}, "node": self._node, "repository": self._repository}
        result = graphql.graphql_sync(
            schema(tuple(self.lacks)), query, root, variable_values=variables
        )
        reply = {"data": result.data}
        for error in result.errors or ():
            cause = error.original_error
            if cause and not isinstance(cause, Refusal):
                raise cause
            typed = dict(zip(("type", "message"), cause.args, strict=True)) if cause else {}
            reply.setdefault("errors", []).append(as_github_words_it(error.formatted) | typed)
        return reply

    def _node(self, _, id):
        if comment := self._comment(id.removeprefix("IC_")):
            return self._comment_node(comment)
        raise Refusal("NOT_FOUND", f"Could not resolve to a node with the global id of '{id}'")

    def _repository(self, _, owner, name):
        asked = f"{owner}/{name}"
        if asked not in (self.name, *self.former_names, *self.others):
            raise Refusal(
                "NOT_FOUND", f"Could not resolve to a Repository with the name '{owner}/{name}'."
            )

        def one(_, number, *, pull):
            item = self.items.get(number)
            if item is None or pull not in (None, bool(item.branch)):
                raise Refusal(
                    "NOT_FOUND", f"Could not resolve to an Issue with the number of {number}."
                )
            return self._item_node(item)

        def many(_, states, labels=None, orderBy=None, *, pull, **page):
            rows = [
                item
                for item in self.items.values()
                if bool(item.branch) == pull and item.state in states and item.home == REPO
                if labels is None or set(labels) & set(item.labels)
            ]
            return paged(rows[::-1] if orderBy else rows, self._item_node, **page)

        return self.settings | {
            "nameWithOwner": asked if asked in self.others else self.name,
            "databaseId": self.others.get(asked, 1),
            "label": lambda _, name: {"name": name} if name in self.label_names else None,
            "defaultBranchRef": {"name": "main"},
            "issueOrPullRequest": functools.partial(one, pull=None),
            "issue": functools.partial(one, pull=False),
            "pullRequest": functools.partial(one, pull=True),
            "issues": functools.partial(many, pull=False),
            "pullRequests": functools.partial(many, pull=True),
        }

    def _item_node(self, item):
        if item.hidden:
            return Refusal("FORBIDDEN", "Resource not accessible")

        def comments(_, orderBy=None, **page):
            latest_first = sorted(item.comments, key=lambda c: (c.updated, c.id), reverse=True)
            return paged(latest_first if orderBy else item.comments, self._comment_node, **page)

        def linked(numbers):
            return lambda _, includeClosedPrs=None, **page: paged(
                [self.items[n] for n in numbers()], self._item_node, **page
            )

        def edits(_, **page):
            rows = [(item.author, OPENED), *item.edits][::-1] if item.edits else []
            return paged(rows, lambda row: {"editor": actor(row[0]), "editedAt": row[1]}, **page)

        def timeline(_, last, itemTypes):
            if itemTypes == ["RENAMED_TITLE_EVENT"]:
                events = [{"actor": actor(who), "createdAt": at} for who, at in item.renamed]
                return {"nodes": [{"__typename": "RenamedTitleEvent"} | e for e in events[-last:]]}
            events = ({"label": {"name": name}, "createdAt": at} for name, at in item.labelled)
            return {"nodes": [{"__typename": "LabeledEvent"} | event for event in events][-last:]}

        review = {"author": actor("colleague"), "submittedAt": OPENED, "commit": {"oid": item.head}}
        hidden = Refusal("FORBIDDEN", "Resource not accessible by personal access token")
        each_check = {"nodes": [check or hidden for check in item.contexts]}
        on_base = item.base_checks and {"state": item.base_checks}
        fields = {
            "createdAt": OPENED,
            "lastEditedAt": item.edits[-1][1] if item.edits else None,
            "userContentEdits": edits,
            "timelineItems": timeline,
            "assignees": lambda _, **page: paged(item.assignees, actor, **page),
            "subIssues": linked(lambda: item.children),
            "locked": item.locked,
            "statusCheckRollup": item.checks and {"state": item.checks, "contexts": each_check},
            "mergeable": item.mergeable,
            "reviewDecision": item.decision,
            "latestOpinionatedReviews": {
                "nodes": [review | {"state": s, "authorAssociation": by} for s, by in item.reviews]
            },
            "__typename": "PullRequest" if item.branch else "Issue",
            "headRefOid": item.head,
            "baseRefName": item.base,
            "baseRef": {"target": {"__typename": "Commit", "statusCheckRollup": on_base}},
            "isDraft": item.draft,
            "isCrossRepository": item.fork,
            "number": item.number,
            "title": item.title,
            "body": item.body,
            "state": item.state,
            "repository": {"nameWithOwner": self.name if item.home == REPO else item.home},
            "headRefName": item.branch,
            "changedFiles": item.files,
            "labels": lambda _, **page: paged(item.labels, lambda name: {"name": name}, **page),
            "comments": comments,
            "blockedBy": linked(lambda: item.blocked_by),
            "closingIssuesReferences": linked(lambda: item.closes),
            "closedByPullRequestsReferences": linked(
                lambda: [n for n, other in self.items.items() if item.number in other.closes]
            ),
        }
        return self._authorship(item) | fields | dict.fromkeys(self.forbidden, hidden)

    def _comment_node(self, comment):
        return self._authorship(comment) | {
            "__typename": "IssueComment",
            "id": f"IC_{comment.id}",
            "fullDatabaseId": str(comment.id),
            "url": f"https://github.invalid/issues/1#issuecomment-{comment.id}",
            "body": comment.body,
            "createdAt": comment.created,
            "updatedAt": comment.updated,
        }

    def _authorship(self, thing):
        name = thing.author
        return {"author": actor(name), "authorAssociation": self.associations.get(name, "NONE")}


def actor(name):
    kind = "Bot" if name and name.endswith("[bot]") else "User"
    return name and {"__typename": kind, "login": name.removesuffix("[bot]")}


def paged(rows, node, first, after=None):
    assert 1 <= first <= 100
    start = int(after or 0)
    info = {"hasNextPage": start + first < len(rows), "endCursor": str(start + first)}
    return {
        "totalCount": len(rows),
        "pageInfo": info,
        "nodes": [node(row) for row in rows[start : start + first]],
    }


def points(query):
    """GitHub's price: the requests that all connections would need at full pages, over 100."""

    def requests(field, parents):
        sizes = [
            int(a.value.value)
            for a in getattr(field, "arguments", None) or ()
            if a.name.value in ("first", "last")
        ]
        children = field.selection_set.selections if field.selection_set else ()
        return parents * len(sizes) + sum(
            requests(child, parents * (sizes or [1])[0]) for child in children
        )

    return max(1, round(requests(graphql.parse(query).definitions[0], 1) / 100))
