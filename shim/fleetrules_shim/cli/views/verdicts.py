"""Why one issue starts or waits, and what it gets."""

from fleetrules import Verdict
from fleetrules.formats.log_lines import MEANINGS
from fleetrules.formats.text import dollars
from fleetrules.operator.terms import Terms
from fleetrules_shim.cli.views.screen import Screen, cited, text

_STANDINGS = {"dispatch": "starts at the next wake", "running": "is running"}


def show_verdict(verdict: Verdict, terms: Terms) -> None:
    screen = Screen()
    screen.labelled(text(f"#{verdict.issue}", "cyan"), text(verdict.title, "bold", 200))
    standing = f"{_STANDINGS.get(verdict.reason, 'waits')} ({verdict.rule}):"
    colour = "green" if verdict.reason in _STANDINGS else "yellow"
    screen.labelled(text(standing, colour), text(verdict.evidence), indent=2)
    if verdict.position:
        screen.labelled("place in the queue:", text(verdict.position), indent=2)
    if verdict.source:
        screen.labelled("setting:", cited(verdict.source), indent=2)
    if verdict.remedy:
        screen.command("to unblock:", verdict.remedy, indent=2)
    screen.labelled(f"{verdict.rule}:", text(MEANINGS[verdict.rule], "dim"), indent=2)
    if verdict.reason != "closed":
        screen.line()
        _show_terms(screen, terms)


def _show_terms(screen: Screen, terms: Terms) -> None:
    screen.heading("Its lane has:" if terms.running else "Its lane would get:")
    values = {
        "agent": agent_in_words(terms.agent, terms.stands_in_for),
        "model": terms.model or "the agent's own choice",
        "budget": dollars(terms.budget),
        "timeout": timeout_in_words(terms.timeout),
    }
    for name, value in values.items():
        screen.labelled(f"{name:7}", text(value), indent=2)
        if name in terms.sources:
            screen.labelled("from", cited(terms.sources[name]), indent=10)


def agent_in_words(agent: str, stands_in_for: str | None) -> str:
    return agent + f" (a fallback for {stands_in_for})" * bool(stands_in_for)


def timeout_in_words(seconds: int) -> str:
    return f"{seconds} s" if seconds % 60 else f"{seconds // 60} min"
