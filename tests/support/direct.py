"""Reads of the stand-in for GitHub, with no `gh` in between."""

from returns.result import Failure, Success

from fleetrules_shim.adapters.github.gh import GitHubFailed, Reply
from fleetrules_shim.adapters.github.graphql import Batches
from fleetrules_shim.adapters.github.reader import BoardReader
from fleetrules_shim.adapters.github.threads import Cache, ReadContext
from tests.support.build import NOW
from tests.support.github import BOARD, REPO, GitHub


class Direct:
    """It is its own gh and clock. `tamper(query, reply)` may answer otherwise."""

    def __init__(self):
        self.github, self.queries = GitHub(), []
        self.tamper = lambda query, reply: reply
        self.cache, self.trusted = Cache(), ()

    def query(self, text, repository, meanwhile=None):
        self.queries.append(text)
        variables = dict(zip(("owner", "name"), repository.split("/"), strict=True))
        _, body = self.github.answer("POST", "/graphql", {"query": text, "variables": variables})
        reply = self.tamper(text, Success(Reply(body, None)))
        if isinstance(reply, Failure):
            raise GitHubFailed(reply.failure())
        return reply.unwrap()

    def now(self):
        return NOW

    def sleep(self, seconds):
        pass

    def read(self, *watched, warm=False):
        self.queries.clear()
        known = self.cache if warm else Cache()
        batches = Batches(self, REPO, self, known.shape(NOW.date()))
        reader = BoardReader(
            ReadContext(batches, known, str, self.trusted, BOARD, {BOARD, *watched})
        )
        board, learned = reader.read(self)
        if warm:
            self.cache = learned.with_shape(batches.shape, NOW.date())
        return board


def issue_of(board, number):
    return next(issue for issue in board.issues if issue.number == number)
