"""Whatever watches says when it cannot read, and goes on once it can."""

import contextlib
import shutil

import pytest

from tests.sandbox.held_waves import finalize
from tests.sandbox.pki import Authority
from tests.sandbox.running import Kstale, read_until
from tests.sandbox.servers import ApiProxy
from tests.sandbox.staging import HOLD, unique


class Outage(ApiProxy):
    """While `status` is set, every request gets it, or only those for `only`."""

    def __init__(self, plane, only=""):
        super().__init__(plane, self._fail)
        self.status, self._only = None, only

    def _fail(self, exchange):
        status = self.status if self._only in exchange.route else None
        return status and not exchange.reply(status, headers={"Retry-After": 0})


@contextlib.contextmanager
def running(kstale, *words):
    child = kstale.start(*words)
    try:
        yield child
    finally:
        child.kill()
        child.communicate()


def until(stream, text):
    return read_until(stream, lambda line: text in line)


@pytest.mark.parametrize(("status", "words"), [(429, "HTTP 429"), (503, "HTTP 503")])
@pytest.mark.parametrize("scope", [(), ("cm/held",)])
def test_a_teardown_tells_of_an_outage_and_outlasts_it(
    plane, kstale, api, stage, status, words, scope
):
    held = stage.stuck("held")
    with (
        Outage(plane) as proxy,
        running(kstale, "finalizers", *scope, "-w", "-s", proxy.url) as run,
    ):
        until(run.stdout, "configmap/held")
        proxy.status = status
        assert "cannot read" in until(run.stderr, words)
        proxy.status = None
        until(run.stderr, "can be read again")
        finalize(api, held)
        until(run.stdout, "is gone")
        assert run.wait(60) == 0


def test_a_teardown_whose_credentials_are_rejected_says_so_and_ends(plane, kstale, stage):
    stage.stuck("held")
    with Outage(plane) as proxy:
        run = kstale.start("finalizers", "-w", "-s", proxy.url)
        until(run.stdout, "configmap/held")
        proxy.status = 401
        result = kstale.finish(run)
    assert result.code == 3 and "log in again" in result.err
    assert f"Gave up: configmap/held in {stage.name} can no longer be read" in result.out


def test_doctor_tells_of_a_type_that_fails_while_its_check_has_a_problem(plane, kstale, stage):
    stage.stuck("held")
    words = ("doctor", "-w", "--older-than=0s", "--skip=lag")
    with Outage(plane, "/secrets") as proxy, running(kstale, *words, "-s", proxy.url) as run:
        until(run.stdout, "began")
        proxy.status = 503
        until(run.stdout, "cannot read secrets: HTTP 503")
        proxy.status = None
        until(run.stdout, "can be read again")


def test_a_delete_tells_why_it_cannot_follow_the_cascade(plane, kstale, api, stage):
    held = stage.config_map("held", finalizers=[HOLD])
    with Outage(plane) as proxy, running(kstale, "delete", "cm/held", "-y", "-s", proxy.url) as run:
        api.wait_deleting(held)
        proxy.status = 503
        assert "HTTP 503" in until(run.stderr, "Cannot read configmaps")
        proxy.status = None
        finalize(api, held)
        assert run.wait(60) == 0


def test_a_wait_tells_why_it_cannot_read(plane, kstale, stage):
    stage.workload("Deployment", "web")

    def refuse_watches(exchange):
        return "watch" in exchange.query and not exchange.reply(403)

    with Outage(plane) as proxy:
        fail = proxy.fault
        proxy.fault = lambda exchange: fail(exchange) or refuse_watches(exchange)
        with running(kstale, "wait", "deploy/web", "--threshold=5m", "-s", proxy.url) as run:
            until(run.stderr, "deployment/web")
            proxy.status = 503
            # An outage that begins within a reading first shows as just one list that fails.
            assert "unknown" in until(run.stderr, "HTTP 503")


def test_a_client_certificate_that_is_renewed_on_disk_is_read_again(plane, tmp_path):
    name = unique("user")
    issue = {"name": name, "group": "system:masters"}
    certificate, key = plane.authority.issue(**issue, days=-1)
    user = {"client-certificate": str(certificate), "client-key": str(key)}
    kstale = Kstale(tmp_path, plane.write_kubeconfig(name, user=user))
    with running(kstale, "doctor", "-w", "--skip=lag") as run:
        until(run.stdout, "log in again")
        plane.authority.issue(**issue)
        until(run.stdout, "checked")


def test_an_authority_that_is_renewed_on_disk_is_read_again(plane, tmp_path):
    authority = Authority(tmp_path, "outdated").certificate
    kstale = Kstale(tmp_path, plane.write_kubeconfig("ca", certificate_authority=str(authority)))
    with running(kstale, "doctor", "-w", "--skip=lag") as run:
        until(run.stdout, "not trusted")
        shutil.copyfile(plane.authority.certificate, authority)
        until(run.stdout, "checked")
