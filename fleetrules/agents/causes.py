"""Finds why a turn failed, and what follows: one table for presets, edda and a command alike."""

import re
from typing import Literal, NamedTuple

from fleetrules.model.attempt import Turn, TurnCause
from fleetrules.model.lanes import HaltCause


class Consequence(NamedTuple):
    """What follows when a turn fails for one cause.

    A turn that is not `released` keeps its claim, and is reaped unless it delivered. The halt
    `failing` begins only once a second issue fails likewise, and neither turn changed anything.
    """

    words: str
    uses_attempt: bool
    released: Literal["always", "if it changed nothing", "never"]
    halt: HaltCause | None = None


CONSEQUENCES: dict[TurnCause, Consequence] = {
    "login": Consequence("login refused, no key or no credit", False, "always", "login"),
    "limit": Consequence("usage or rate limit", False, "always", "pause"),
    "outage": Consequence("provider's outage, or no network", False, "always", "pause"),
    "silence": Consequence("stall before any token", False, "always", "pause"),
    "no_model": Consequence("a model that the provider does not have", False, "always", "pause"),
    "evicted": Consequence("evicted", False, "always"),
    "unplaced": Consequence("no room at its site", False, "always", "failing"),
    "setup": Consequence("set-up failed", True, "always", "failing"),
    "sandbox": Consequence("the agent's own sandbox cannot start", True, "always", "failing"),
    "budget": Consequence("over budget", True, "if it changed nothing"),
    "timeout": Consequence("timeout", True, "if it changed nothing"),
    "stall": Consequence("stall", True, "if it changed nothing"),
    "max_turns": Consequence("too many turns", True, "if it changed nothing"),
    "crash": Consequence("crash", True, "if it changed nothing", "failing"),
    "denied": Consequence("permission denied, and no delivery", True, "never"),
    "free": Consequence("a delivery that cost exactly zero", True, "never"),
}
# The keys are edda's words for how a turn ended.
CAUSE_BY_OUTCOME: dict[str, TurnCause] = {
    "timeout": "timeout",
    "budget_exceeded": "budget",
    "max_turns": "max_turns",
}


def diagnose(turn: Turn, *, zero_cost_fails: bool, delivered: bool) -> TurnCause | None:
    """Why a turn failed, or None. If its result names no cause, the rest must show one."""
    cause = turn.cause
    if cause == "denied" and delivered:
        cause = None
    if cause is None and (turn.exit_code or not turn.printed):
        stated = cause_of(turn.error) if turn.ran else None
        cause = stated or CAUSE_BY_OUTCOME.get(turn.outcome, "crash")
    is_explained = cause == "crash" and re.search(_STATUS, turn.error)  # by another HTTP status
    if was_free(turn) and zero_cost_fails and cause in (None, "crash") and not is_explained:
        # R15: a cost of zero may be the only sign of a dead login, which delivers nothing.
        return (cause or "free") if delivered else "login"
    return cause


def was_free(turn: Turn) -> bool:
    """Whether the turn cost exactly zero and used no token. A free model does use tokens."""
    return turn.cost == 0 and not (turn.tokens and turn.tokens.total)


# Recognising a provider's errors
#
# The patterns are the providers' and the programs' own phrases. A bare number or a word such as
# "unauthorized" is not enough: tests, package managers, git and gh print those too.


def _any_of(*patterns: str) -> str:
    """Join patterns into one. It is compiled only on first use, as most wakes read no error."""
    return "(?i)" + "|".join(patterns)


_ANOTHER_TOOL = _any_of(
    r"^\W{0,4}(fatal:|remote:|gh:|git:|ssh:|npm |pnpm |yarn |curl:|graphql:|--- FAIL|not ok )",
    r"^(?-i:FAIL(ED)? |E {2,}|ERROR \S{1,200}::)",
    r"assert|\btests? failed|\btest_\w|^\W{0,4}expected\b",
    r"\bgh auth\b|bad credentials|github\.com(?!/(openai|anthropics|google-gemini)/)",
    r"API rate limit (already )?exceeded|secondary rate limit|\bpypi\b|\bnpmjs\b|\bdocker\b",
)
# A provider's reply may quote a key or link to a page that looks like another tool's words.
_PROVIDERS_REPLY = _any_of(r"(api error:|unexpected status) [45]\d\d\b", r'[45]\d\d \{"')
_NO_CREDIT = _any_of(
    r"credit balance is too low|insufficient[ _](quota|credits?|balance|funds)|out of credits",
    r"billing_error|billing_hard_limit|billing_not_active|quota exceeded\. check your plan",
    # OpenAI means an empty account by this. Google means a rate limit, and goes on to say so.
    r"exceeded your current quota(?!.{0,400}(rate.limit|retry in))",
)
_STATUS = _any_of(
    r"(?:^(?:error: )?|api error:? \(?|(?:unexpected|last) status:? |error code: |rejected \()"
    r"([45]\d\d)(?=$|[:)]| (?:[{(-]|status|(?-i:[A-Z])))",
)
_CAUSE_BY_STATUS: dict[int, TurnCause] = {
    401: "login",
    402: "login",
    403: "login",
    408: "outage",
    429: "limit",
}
_PHRASES_BY_CAUSE: dict[TurnCause, str] = {
    "login": _any_of(
        r"authentication_?(error|failed)|invalid_api_key|api_key_invalid|no_credential",
        r"\b(invalid|incorrect|missing|no|expired) (x-)?api[ -]key|ProviderAuthError",
        r"api[ _]key (is )?(not valid|not set|not found|missing|invalid|expired)",
        r"(missing environment variable|must specify the|set an auth method).{0,200}_API_KEY",
        r"not logged in ·|^not logged in\W*$|run /login|run .?codex login",
        r"(oauth|access|refresh|authentication) token (has |is |was )?"
        r"(expired|been revoked|revoked|could not be refreshed|already used)",
        r"token refresh failed|organization has been disabled|no models available",
        r'invalid bearer token|authentication failed for "[\w-]+"\. credentials',
    ),
    "limit": _any_of(
        r"rate_?limit_?(error|exceeded)|usage_limit|resource_exhausted|(Retryable|Terminal)Quota",
        r"\b(rate|usage|weekly|session|hour) limit (exceeded|reached)|hit your .{0,30}limit",
        r"exceed.{0,40} rate limit|429 too many requests|out of extra usage",
        r"quota exceeded for|exceeded your current quota|exhausted your (daily quota|capacity)",
        r"reached your .{0,40}usage limit",
    ),
    "no_model": _any_of(
        r"model_not_found|model_decommissioned|not_found_error.{0,200}model|ProviderModelNotFound",
        r"issue with the selected model|is not a valid model id|model identifier is invalid",
        r"404 no endpoints found for|400 model not exist",
        r"model \S{1,200} does not exist or you do not have access",
        r"models/\S{1,200} is not found for API version|model is not supported when using codex",
        r"^(error: )?404.{0,200}\bmodel\b|model \S{1,200} not found, try pulling",
    ),
    "outage": _any_of(
        r"overloaded_error|server_is_overloaded|^(error: )?overloaded\W*$|\bat capacity",
        r"(model|servers?|api) (is|are) (currently )?overloaded|experiencing high demand",
        r'\b529 overloaded|"type": ?"(api|server)_error"|upstream connect error',
        r"APIConnection|^(api )?(error: )?(connection error|request timed out|fetch failed)",
        r"api error.{0,80}fetch failed|fetch failed sending request",
        r"(unable to|cannot) connect to (the )?api|unable to connect\. is the computer",
        r"stream disconnected before completion|error sending request|waiting for network",
        r"api error.{0,80}(ECONN|ENOTFOUND|EAI_AGAIN|ETIMEDOUT|ENETUNREACH|connect)",
        r"getaddrinfo (ENOTFOUND|EAI_AGAIN) \S{0,80}(anthropic|openai|googleapis|openrouter)",
    ),
}


def cause_of(error_text: str, status: int | None = None) -> TurnCause | None:
    """The cause of an error; None if it does not lie with the provider.

    Pass an error field or a failed turn's error text, never what the model said. `status` is the
    provider's HTTP status, if the error has a field for it.
    """
    text = " ".join(error_text[:4000].splitlines()).strip()
    is_a_reply = bool(status or re.match(_PROVIDERS_REPLY, text))
    if not is_a_reply and re.search(_ANOTHER_TOOL, text):
        return None
    if re.search(_NO_CREDIT, text):  # comes as 400 or 429, and waiting does not mend it
        return "login"
    if not status and (found := re.search(_STATUS, text)):
        status = int(found[1])
    if status and 500 <= status < 600:
        return "outage"
    by_words = (cause for cause, words in _PHRASES_BY_CAUSE.items() if re.search(words, text))
    if status == 404 and is_a_reply:  # any program's download may end in a 404 too
        return "no_model"
    if status == 403:  # some providers also send 403 for a usage limit
        return next(by_words, "login")
    return _CAUSE_BY_STATUS.get(status or 0) or next(by_words, None)
