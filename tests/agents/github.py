"""The stand-in for GitHub, with what people and agents ask of gh besides the manager's calls.

Each gh version words these queries differently, so they are answered by their names.
"""

import re

from tests.support.github import REPO, GitHub

_OPERATION = re.compile(r"\b(?:query|mutation) (\w+)")


class OpenGitHub(GitHub):
    """Also serves `gh issue edit --add-label` and `gh pr create`."""

    def __init__(self):
        super().__init__()
        self.label_names = []

    def answer(self, method, path, sent):
        named = _OPERATION.search(sent.get("query", ""))
        if named and (operation := getattr(self, f"_on_{named[1]}", None)):
            return 200, {"data": operation(sent.get("variables") or {})}
        return super().answer(method, path, sent)

    def _on_RepositoryInfo(self, _):
        owner, name = REPO.split("/")
        about = {"id": "R", "name": name, "owner": {"login": owner}, "viewerPermission": "WRITE"}
        about |= {"hasIssuesEnabled": True, "defaultBranchRef": {"name": "main"}}
        return {"repository": about}

    _on_IssueRepositoryInfo = _on_RepositoryInfo

    def _on_RepositoryLabelList(self, _):
        labels = [{"id": name, "name": name} for name in self.label_names]
        return {"repository": {"labels": {"nodes": labels, "pageInfo": {"hasNextPage": False}}}}

    def _on_IssueByNumber(self, variables):
        return {"repository": {"hasIssuesEnabled": True, "issue": _address(variables["number"])}}

    def _on_LabelAdd(self, variables):
        for name in variables["input"]["labelIds"]:
            self.label(int(variables["input"]["labelableId"]), name)
        return {"addLabelsToLabelable": {"__typename": "AddLabelsToLabelablePayload"}}

    def _on_IssueUpdate(self, _):
        return {"updateIssue": {"__typename": "UpdateIssuePayload"}}

    def _on_PullRequestForBranch(self, _):
        return {"repository": {"pullRequests": {"nodes": []}}}

    def _on_PullRequestCreate(self, variables):
        given = variables["input"]
        closes = [int(number) for number in re.findall(r"Closes #(\d+)", given["body"])]
        made = self.pull(max(self.items) + 1, given["headRefName"], closes=closes)
        return {"createPullRequest": {"pullRequest": _address(made.number)}}


def _address(number):
    url = f"http://github.localhost/{REPO}/issues/{number}"
    return {"__typename": "Issue", "id": str(number), "number": number, "url": url}
