"""The shim proper: hands each request of a wake to a port, and tells the wake the answer."""

from collections.abc import Sequence
from typing import TypeVar

from returns.result import Failure, Result

import fleetrules
from fleetrules import Attempt, GitHubError
from fleetrules.wake import StateMachine, Steps, requests
from fleetrules_shim.ports import LaneSite, Ports

Value = TypeVar("Value")


def run(steps: Steps[Value], ports: Ports) -> Value:
    machine = StateMachine(steps)
    while request := machine.next_request():
        machine.tell(answer(request, ports))
    return machine.result


def answer(request: object, ports: Ports) -> object:  # noqa: C901  (one case for each request)
    board, rulebook, store, site_for, notifier, clock, log, pool = ports
    match request:
        case requests.ReadClock():
            return clock.now()
        case requests.IsPaused():
            return rulebook.is_paused()
        case requests.LoadState():
            return store.load()
        case requests.ReadArchive():
            return store.archived(request.issues)
        case requests.ReadCosts():
            return store.budget(request.days)
        case requests.SightLanes():
            found = {
                site: iter(site.sight(group)) for site, group in _by_site(request.attempts, ports)
            }
            return tuple(next(found[site_for(attempt)]) for attempt in request.attempts)
        case requests.InspectWorktree():
            return site_for(request.attempt).worktree(request.attempt)
        case requests.ReadBoard():
            return board.read(set(request.issues))
        case requests.ReadRules():
            return rulebook.read(offline=request.offline)
        case requests.CheckSite():
            return site_for(None).readiness(request.issues, request.programs)
        case requests.Preflight():
            return site_for(None).preflight(request.agents, request.base_branch)
        case requests.ReadPool():
            return pool.members()
        case requests.LockPool():
            return pool.lock()
        case requests.UnlockPool():
            pool.unlock()
        case requests.Perform():
            return _perform(request.action, ports)
        case requests.PrepareLane():
            site = site_for(request.dispatch.attempt)
            if site is not site_for(None):  # its command has the other site's paths
                return Failure("job-template was set or unset between its claim and its start")
            return site.prepare(request.dispatch, classic=request.classic)
        case requests.StartLane():
            return site_for(request.dispatch.attempt).launch(request.dispatch, request.now)
        case requests.CancelStart():
            return site_for(request.attempt).cancel(request.attempt)
        case requests.Notify():
            return notifier.notify(request.text, request.issue)
        case requests.CloseBooks():
            return store.close_books(request)
        case requests.ExpectLanes():
            for site, group in _by_site(request.attempts, ports):
                site.expect(group)
        case requests.Wait(attempts=()):
            clock.sleep(request.seconds)
        case requests.Wait():
            for site, group in _by_site(request.attempts, ports):
                site.wait(group, request.seconds)
        case requests.Print(message=str(line)):
            (log.out if request.to_stdout else log.note)(line)
        case requests.Print(message=fleetrules.Failed() as failure):
            log.failed(failure)
        case _:
            raise TypeError(f"no port answers {request!r}")
    return None


def _by_site(attempts: Sequence[Attempt], ports: Ports) -> list[tuple[LaneSite, list[Attempt]]]:
    groups: dict[LaneSite, list[Attempt]] = {}
    for attempt in attempts:
        groups.setdefault(ports.site_for(attempt), []).append(attempt)
    return list(groups.items())


def _perform(action: "fleetrules.Action", ports: Ports) -> Result[int | None, str | GitHubError]:
    board, rulebook, store, site_for, *_ = ports
    match action:
        case fleetrules.Release(comment_id=id) | fleetrules.PostStatus(comment_id=int(id)):
            return board.edit(id, action.body)
        case fleetrules.Claim() | fleetrules.Post() | fleetrules.PostStatus():
            return board.post(action.issue, action.body)
        case fleetrules.Label():
            return board.label(action.issue, action.name, present=action.present)
        case fleetrules.AppendRule():
            return rulebook.append(action.line)
        case fleetrules.EndLane():
            return site_for(action.attempt).end(action.attempt, action.why)
        case fleetrules.Record():
            return store.save(action.attempt)
        case fleetrules.Archive(attempt=attempt):
            return site_for(attempt).forget(attempt).bind(lambda _: store.archive(attempt))
        case fleetrules.Book():
            return store.book(action.day, action.amount)
        case fleetrules.Mark():
            return store.mark(action.marker, present=action.present)
    raise TypeError(f"the wake carries out a {action.type} itself")
