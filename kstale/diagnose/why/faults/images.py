"""A container whose image cannot be pulled, and whether trying again can help."""

import re

from kstale.diagnose.why.case import Assessment, Case
from kstale.diagnose.why.faults import references
from kstale.diagnose.why.faults.containers import Container, unready_since
from kstale.model.answers import State
from kstale.model.findings import Quote
from kstale.model.limits import LONGEST_START
from kstale.model.reasons import Reason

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
# A mirror may lack an image that the main registry has, so only the last answer counts.
_OF_MIRRORS = re.compile(r"\(Mirrors also failed: .*\]\)", re.DOTALL)
# The registry has sent the image, and "not found" is then about the Node's own store.
_ON_THE_NODE = re.compile("extract layer|content digest|parent snapshot|content store")


def unpulled(pod: Case, container: Container) -> Assessment:
    """Report an image that cannot be pulled."""
    image, quote = str(container.status.get("image")), _registrys_answer(pod, container)
    # The image's own name may have any word in it.
    answer = _OF_MIRRORS.sub("", quote.text).replace(image, "")
    is_lacking = bool(_NO_SUCH_IMAGE.search(answer))
    is_local = is_lacking and bool(_ON_THE_NODE.search(answer))
    is_wrong = (is_lacking and not is_local) or container.waiting_reason in _NEVER_PULLED
    is_passing = not is_wrong and (is_local or bool(_PASSING.search(answer)))
    since = unready_since(pod) or pod.now
    if is_passing and pod.now - since < LONGEST_START:
        predicate = f"could not pull {image} yet, which is being retried"
        return pod.in_progress(predicate, since=since, limit=LONGEST_START, quotes=[quote])
    advice = "Check the image's name, and the pull secrets. For more:"
    if is_local:
        advice = "The pull is being retried. Check the runtime's storage on its Node. For more:"
    elif is_passing:
        advice = "The pull is being retried. Check the registry, and the way to it. For more:"
    secrets = [named for named in references.needs_of(pod) if named.verb == "pulls-with"]
    may_need_a_login = bool(_NO_ACCESS.search(answer)) or not (is_wrong or is_passing)
    missing = references.absent(pod.view, secrets)[:1] if may_need_a_login else []
    return pod.assessed(
        State.BLOCKED,
        Reason.IMAGE_PULL_FAILED,
        f"cannot pull the image {image}",
        pod.describe(advice),
        quotes=[quote],
        below=missing,
        since=since,
        lasting=is_wrong and not missing,
        problem=(Reason.IMAGE_PULL_FAILED, _what_fails(image, answer, pod.object.namespace)),
    )


def _registrys_answer(pod: Case, container: Container) -> Quote:
    """Quote this container's last failed pull. The back-off's own message may not say why."""
    told = pod.warnings(["Failed"], container=container.name)
    pulls = (quote for quote in told if "pull image" in quote.text.lower())
    return next(pulls, container.waiting_quote)


def _what_fails(image: str, answer: str, namespace: str | None) -> str:
    """Return the key by which `doctor` groups failed pulls.

    A registry that is down fails for all its images. A bad login fails only in its namespace.
    """
    if _PASSING.search(answer) or _NO_CONNECTION.search(answer):
        host, slash, _ = image.partition("/")
        return host if slash and ("." in host or ":" in host) else "docker.io"
    return f"{image} in {namespace}" if _NO_ACCESS.search(answer) else image
