"""Deciding a controller's state from the evidence.

Nothing here reads the cluster, so tables can test every case. Pods and Leases are considered first.
What the controller has done since can outweigh them, but only until it leaves later work undone.
"""

from msgspec.structs import replace

from kstale.controllers.candidates import Candidate, Question
from kstale.controllers.evidence import Conduct, Evidence
from kstale.controllers.progress.activity import Action
from kstale.controllers.progress.work import Verb, Work
from kstale.controllers.rights import Access
from kstale.model.controllers import Controller, ControllerState, Lease
from kstale.model.limits import LONGEST_RETRY, ROUNDING
from kstale.model.support.clock import format_duration
from kstale.model.support.commands import Commands
from kstale.model.support.wording import listing


def judge(evidence: Evidence, commands: Commands) -> Controller:
    found = evidence.found
    controller = (
        _one_of(evidence, commands) if found.candidates else _without_workload(evidence, commands)
    )
    if found.doubt and controller.state in (ControllerState.RUNNING, ControllerState.FORBIDDEN):
        return _in_doubt(controller, found.doubt)
    if controller.state is ControllerState.RUNNING or not evidence.rivals:
        return controller
    rival = evidence.rivals[0]
    doubt = f"{rival.workload.ref} is ready and may write the type"
    # An idle workload with the right rights may be a leftover, or a tool.
    is_shaky = not (found.is_catalogued or found.is_the_writer) and all(
        candidate.workload.wanted == 0 or candidate.access < Access.WRITES_STATUS
        for candidate in found.candidates
    )
    is_gone = controller.state in (ControllerState.DOWN, ControllerState.ABSENT)
    if is_gone and is_shaky and rival.is_likely:
        return _in_doubt(controller, ", though ".join([doubt, *controller.evidence[:1]]))
    return replace(controller, may_be_running=doubt)


def judge_component(name: str, lease: Lease | None, now: float, commands: Commands) -> Controller:
    """Judge a control-plane component by its Lease alone, as managed clusters hide its Pods."""
    if lease is None:
        unseen = "its Lease is not visible; `kstale lag` shows whether it works"
        return Controller(ControllerState.UNKNOWN, (unseen,))
    if lease.expires > now:
        return Controller(ControllerState.RUNNING, (f"{lease.ref} is being renewed",), lease=lease)
    pods = commands.kubectl("get", "pods", "-l", f"component={name}", namespace="kube-system")
    return Controller(ControllerState.DOWN, (lease.lapse(now),), lease=lease, fix=(pods,))


def _one_of(evidence: Evidence, commands: Commands) -> Controller:
    """Judge each candidate workload, and combine the results into one state."""
    found, action = evidence.found, _standing_action(evidence)

    def worst_first(given: Evidence) -> list[Controller]:
        judged = (_judge_workload(given, candidate, commands) for candidate in found.candidates)
        return sorted(judged, key=lambda controller: controller.state.rank)

    # First ignore recent writes and Events. If one candidate runs, it probably made them, so they
    # must not vouch for the others.
    judged = worst_first(replace(evidence, conduct=Conduct()))
    if judged[-1].state is not ControllerState.RUNNING:
        return worst_first(evidence)[0]
    worst, best = judged[0], judged[-1]
    if worst.state is not ControllerState.RUNNING:
        stopped, working = worst.workload, best.workload
        assert stopped and working
        # Copies in different namespaces may each watch their own, whatever their rights.
        is_replaced = stopped.wanted == 0 or stopped.ref.namespace == working.ref.namespace
        if is_replaced and action and action.time > stopped.changed + ROUNDING:
            return best
        states = listing((controller.evidence[0] for controller in judged), len(judged))
        return _in_doubt(worst, f"{len(judged)} workloads could be it: {states}")
    resource = evidence.question.resource
    stronger = [
        grant for grant in found.abandoned if grant.role.access_to(resource) is Access.WRITES_STATUS
    ]
    if (
        stronger
        and not action
        and all(candidate.access is Access.WRITES_TYPE for candidate in found.candidates)
    ):
        return _in_doubt(best, f"{stronger[0].left_behind}, but {best.object} may write the type")
    if others := [str(controller.object) for controller in judged[1:]]:
        return replace(worst, evidence=(*worst.evidence, f"it could also be {listing(others)}"))
    return worst


def _judge_workload(evidence: Evidence, candidate: Candidate, commands: Commands) -> Controller:
    workload, now = candidate.workload, evidence.now
    ref, lease, action = workload.ref, evidence.leases.get(workload), _standing_action(evidence)
    logs = commands.kubectl(
        "logs", ref.label, "--all-containers", "--tail=50", namespace=ref.namespace
    )

    def found(state: ControllerState, finding: str, *fix: str) -> Controller:
        return Controller(state, (finding, candidate.why), workload, lease, fix)

    def running_despite(symptom: str, action: Action) -> Controller:
        running = found(ControllerState.RUNNING, f"{symptom}, but {action.told(now)}", logs)
        if change := _passed_over(evidence):
            return _in_doubt(
                running, f"{running.evidence[0]}; yet it leaves {change.object} waiting"
            )
        return running

    if not workload.ready:
        if action and not workload.changed:
            doubt = f"{ref} has no ready Pod, and nothing shows if {action.what} before that"
            return _in_doubt(found(ControllerState.DOWN, "", logs), doubt)
        if action and action.time > workload.changed + ROUNDING:
            return running_despite(f"{ref} has no ready Pod", action)
        if evidence.unread:
            unread = f"{ref} has no ready Pod, but {evidence.unread} could not be read"
            return found(ControllerState.UNKNOWN, unread)
        is_idle = workload.wanted == 0 and ref.kind != "DaemonSet"
        words = ("scale", ref.label, "--replicas=1") if is_idle else ("describe", ref.label)
        down = found(
            ControllerState.DOWN,
            f"{ref} is scaled to zero" if is_idle else f"{ref} has no ready Pod",
            commands.kubectl(*words, namespace=ref.namespace),
        )
        if not (lease and lease.expires > now and lease.was_held_after(workload.changed)):
            return down
        renewed = f"{lease.ref} is being renewed"
        # A Pod that fails its probes may still renew the Lease. With no Pod at all, the controller
        # must be running elsewhere.
        if is_idle:
            return found(ControllerState.RUNNING, f"{ref} is scaled to zero, but {renewed}")
        return replace(down, may_be_running=renewed)
    if workload in evidence.forbidden:
        question = evidence.question
        place = f" in {question.namespace}" if question.namespace else ""
        lack = f"which may not patch or update {question.resource.name}{place}"
        finding = f"{ref} runs as {workload.account}, {lack}"
        if candidate.role and candidate.has_lost_role:
            finding += f", as no binding gives it {candidate.role.ref.label}"
        return found(ControllerState.FORBIDDEN, finding, _restoring(commands, question, candidate))
    if lease and lease.expires <= now:
        if action and action.time > lease.expires:
            return running_despite(lease.lapse(now), action)
        finding = f"{ref} has a ready Pod, but {lease.lapse(now)}, so no replica is leading"
        return found(ControllerState.LEADERLESS, finding, workload.restart_command(commands))
    renewing = f", and is renewing {lease.ref.label}" if lease else ""
    return found(ControllerState.RUNNING, f"{ref} has {workload.ready} ready{renewing}", logs)


def _without_workload(evidence: Evidence, commands: Commands) -> Controller:
    now, found, conduct = evidence.now, evidence.found, evidence.conduct
    lease = max(found.leases, key=lambda lease: lease.renewed, default=None)
    if lease and lease.expires > now:
        findings = (f"{lease.ref} is being renewed", "the Lease was found by name")
        describe = commands.kubectl("describe", lease.ref.label, namespace=lease.ref.namespace)
        return Controller(ControllerState.RUNNING, findings, lease=lease, fix=(describe,))
    traces = [
        *(grant.left_behind for grant in found.abandoned[:1]),
        *([lease.lapse(now)] if lease else []),
    ]
    if action := _standing_action(evidence):
        outside = "no workload is in sight, so it may run outside the cluster"
        return Controller(
            ControllerState.RUNNING,
            (action.told(now), outside, *traces),
            seems_uninstalled=bool(found.abandoned),
        )
    if evidence.unread:
        return Controller(ControllerState.UNKNOWN, (f"{evidence.unread} could not be read",))
    if conduct.next_retry > now:
        promise = (
            f"kopf has set its next try for {format_duration(conduct.next_retry - now)} from now"
        )
        return Controller(ControllerState.UNKNOWN, (promise,), may_be_running=promise)
    last = conduct.last_action
    deletions = [work.since for work in conduct.unanswered if work.verb is Verb.DELETED]
    if last and deletions and last.time >= max(deletions) and now - last.time <= LONGEST_RETRY:
        doubt = f"{last.what} in the second that the deletion began, perhaps in answer to it"
        return Controller(ControllerState.UNKNOWN, (doubt, *traces))
    return Controller(ControllerState.ABSENT, tuple(traces))


def _standing_action(evidence: Evidence) -> Action | None:
    """Return the controller's last action, if it still shows that the controller runs.

    It does not if it is old, or if later work has gone unanswered.
    """
    action, now = evidence.conduct.last_action, evidence.now
    if action is None or now - action.time > LONGEST_RETRY:
        return None
    for work in evidence.conduct.unanswered:
        # With no workload found, any unanswered deletion counts: the controller may have been
        # uninstalled since its last write.
        is_due = work.is_overdue(now) or (
            work.verb is Verb.DELETED and not evidence.found.candidates
        )
        # An object that never had a status may be meant for another controller.
        if is_due and work.verb is not Verb.CREATED and action.time < work.since + ROUNDING:
            return None
    return action


def _passed_over(evidence: Evidence) -> Work | None:
    """Return a spec change that the controller leaves waiting despite its recent action.

    Either the controller has died since, or it skips that object.
    """
    for work in evidence.conduct.unanswered:
        lasts = work.is_overdue(evidence.now) or work.generation - work.observed > 1
        if work.verb is Verb.CHANGED and lasts and work.response_if_running is None:
            return work
    return None


def _in_doubt(controller: Controller, doubt: str) -> Controller:
    evidence = (doubt, *controller.evidence[1:])
    return replace(
        controller, state=ControllerState.UNKNOWN, evidence=evidence, may_be_running=doubt
    )


def _restoring(commands: Commands, question: Question, candidate: Candidate) -> str:
    account, role = candidate.workload.account, candidate.role
    who = f"{account.namespace}:{account.name}"
    if role is None:
        ask = ("auth", "can-i", "--list", f"--as=system:serviceaccount:{who}")
        return commands.kubectl(*ask, namespace=question.namespace)
    if not (candidate.has_lost_role or role.lets_write(question.resource)):
        return commands.kubectl("edit", role.ref.label, namespace=role.ref.namespace)
    kind, name = role.ref.kind.lower(), role.ref.name
    binding = ("create", f"{kind}binding", f"{name}-{account.name}", f"--{kind}={name}")
    return commands.kubectl(*binding, f"--serviceaccount={who}", namespace=role.ref.namespace)
