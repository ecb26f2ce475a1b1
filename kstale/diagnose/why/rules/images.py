"""An image that cannot be pulled, and whether trying again can help."""

import re
from typing import Any

from kstale.diagnose.why.assessment import Assessment, Subject, WhyTrace
from kstale.diagnose.why.rules.pod_needs import LONGEST_START, needs_of
from kstale.diagnose.why.rules.references import absent
from kstale.diagnose.why.rules.unseen import warnings_about
from kstale.model.causes import Quote
from kstale.model.documents import dig
from kstale.model.reasons import Reason
from kstale.model.remedies import Remedy
from kstale.model.reports.why import State

_NEVER_PULLED = ("InvalidImageName", "ErrImageNeverPull")
PULL_FAILURES = ("ErrImagePull", "ImagePullBackOff", "RegistryUnavailable", *_NEVER_PULLED)
_NO_SUCH_IMAGE = re.compile(
    r"not ?found|manifest unknown|name unknown|does not exist|no match for platform", re.IGNORECASE
)
_NO_ACCESS = re.compile(r"unauthorized|denied|forbidden|no basic auth", re.IGNORECASE)
_NO_CONNECTION = re.compile("no such host|x509|no route to host|network is unreachable")
_PASSING = re.compile(
    r"QPS exceeded|too ?many ?requests|rate ?limit|time(d )?out|deadline exceeded|canceled"
    r"|connection (reset|refused)|\bEOF\b|unavailable|bad gateway|internal server error",
    re.IGNORECASE,
)


def unpulled(trace: WhyTrace, subject: Subject, container: Any, waiting: Quote) -> Assessment:
    # The back-off's own message may not say what the registry answered.
    image, told = str(container.get("image")), warnings_about(trace, subject.object, ["Failed"])
    quote = next((each for each in told if "pull image" in each.text.lower()), waiting)
    # The image's own name may have any word in it.
    answer, since = quote.text.replace(image, ""), subject.object.created
    is_wrong = (
        bool(_NO_SUCH_IMAGE.search(answer))
        or dig(container, "state.waiting.reason") in _NEVER_PULLED
    )
    is_passing = not is_wrong and bool(_PASSING.search(answer))
    if is_passing and subject.age(trace.now) < LONGEST_START:
        return subject.in_progress(f"could not pull {image} yet, which is being retried", [quote])
    advice = "Check the image's name, and the pull secrets. For more:"
    if is_passing:
        advice = "The pull is being retried. Check the registry, and the way to it. For more:"
    secrets = [each for each in needs_of(subject) if each.verb == "pulls-with"]
    may_need_a_login = bool(_NO_ACCESS.search(answer)) or not (is_wrong or is_passing)
    missing = absent(trace.view, secrets)[:1] if may_need_a_login else []
    return subject.assessed(
        State.BLOCKED,
        Reason.IMAGE_PULL_FAILED,
        f"cannot pull the image {image}",
        Remedy(advice, (subject.kubectl(trace.view, "describe"),)),
        quotes=[quote],
        below=missing,
        since=since,
        lasting=is_wrong and not missing,
        problem=(Reason.IMAGE_PULL_FAILED, _what_fails(image, answer, subject.object.namespace)),
    )


def _what_fails(image: str, answer: str, namespace: str | None) -> str:
    """A registry fails for all its images, and a login only in the namespace that has it."""
    if _PASSING.search(answer) or _NO_CONNECTION.search(answer):
        host, slash, _ = image.partition("/")
        return host if slash and ("." in host or ":" in host) else "docker.io"
    return f"{image} in {namespace}" if _NO_ACCESS.search(answer) else image
