"""What to do about the scheduler's refusal, which gives one reason for each Node."""

import re

_REASON = re.compile(r"[:,] ([0-9]+ [^,]*)")
_CORDONED, _TAINTED = "were unschedulable", "untolerated taint"
# The scheduler's last checks come first: a Node that failed only there is the closest fit.
_REMEDIES = {
    "pod affinity|anti-affinity|topology spread": "Add a Node, or relax its rules on other Pods.",
    "volume|disk": "Add a Node that can attach its volumes.",
    "Insufficient|Too many pods": "Add room, or ask for less.",
    "free ports": "Free its hostPort, or add a Node.",
    "node affinity/selector": "Label a Node, or change which Nodes it asks for.",
}
_ANYTHING_ELSE = "Add a Node that suits it, or change what it asks for."


def remedy_for(refusal: str) -> str:
    reasons = _REASON.findall(refusal.partition("preemption:")[0])
    is_cordoned = any(_CORDONED in each for each in reasons)
    # Nearly every cluster has tainted Nodes, and they are meant to keep Pods out.
    others = " ".join(each for each in reasons if _CORDONED not in each and _TAINTED not in each)
    if is_cordoned and not others:
        return "Uncordon a Node that suits it, or add one."
    if reasons and not others:
        return "Clear what the taint stands for, or let the Pod tolerate it."
    fitting = (remedy for words, remedy in _REMEDIES.items() if re.search(words, others))
    remedy = next(fitting, _ANYTHING_ELSE)
    return f"{remedy} A cordoned Node may suit it too." if is_cordoned else remedy
