"""Requests share one HTTP/2 connection, and no fault of that connection is taken for an answer."""

import json
import signal
import threading

import pytest

from kstale.client.transport import MIB, MOST_AT_ONCE
from kstale.cluster.connection import Cluster, Feedback
from kstale.model.connection_options import ConnectionOptions
from kstale.model.failures import ApiError, RequestError, TransportError
from kstale.model.support.errors import KstaleError
from kstale.model.support.parallel import in_parallel
from tests.sandbox.http2 import Http2Server
from tests.sandbox.pki import Authority
from tests.sandbox.plane import ControlPlane
from tests.sandbox.processes import eventually
from tests.sandbox.relay import Relay
from tests.sandbox.servers import Server, serving
from tests.sandbox.staging import unique

FAULTS = ["refuse", "cut", "go_away", "die"]


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(manager=False) as running:
        yield running


def client_of(plane, url, timeout=30, **settings):
    path = plane.write_kubeconfig(unique("k"), server=url, **settings)
    options = ConnectionOptions(str(path), request_timeout=timeout, interactive=False)
    return Cluster(options, Feedback(), "kstale").client


def failing_once(plane, fault):
    faults = [fault]
    return Http2Server(
        plane.serving, lambda s: faults.pop() if s.path == "/risky" and faults else "answer"
    )


def test_a_scan_takes_one_connection_and_the_check_of_caches_takes_more(plane, kstale):
    kstale.is_hurried = False
    with Relay(plane.port) as relay:
        assert kstale("finalizers", "-A", "-s", relay.url).code == 0
        assert relay.connections == 1
        kstale("lag", "--threshold=1s", "-s", relay.url)
        assert relay.connections > 3


def test_no_request_inherits_from_the_one_before(plane):
    def echo(exchange):
        said = [exchange.command, exchange.path, exchange.headers.get_all("Accept")]
        said += [exchange.headers["Content-Type"], exchange.body.decode()]
        is_refused = exchange.path.endswith("7")
        exchange.reply(403 if is_refused else 200, json.dumps(said))

    def ask(number):
        method, body = ("POST", number) if number % 5 == 0 else ("GET", None)
        path, accept = f"/{number}", f"text/{number % 3}"
        sent = ["application/json", str(number)] if method == "POST" else [None, ""]
        try:
            answer = client.request(method, path, body=body, accept=accept)
        except ApiError as error:
            assert (error.code, number % 10) == (403, 7)
        else:
            assert json.loads(answer) == [method, path, [accept], *sent] and number % 10 != 7

    with Server(echo, plane.serving) as server:
        client = client_of(plane, server.url)
        in_parallel(ask, range(200), workers=4)
    assert len(server.requests) == 200


@pytest.mark.parametrize("fault", FAULTS)
def test_a_read_is_tried_again(plane, fault):
    with failing_once(plane, fault) as server:
        client = client_of(plane, server.url)
        assert [client.request("GET", path) for path in ("/first", "/risky")] == [b"{}"] * 2
    assert [stream.path for stream in server.streams] == ["/first", "/risky", "/risky"]


@pytest.mark.parametrize("fault", ["reset", "cut off", "closed"])
@pytest.mark.parametrize(("method", "body"), [("PATCH", []), ("POST", {}), ("DELETE", None)])
def test_a_write_is_sent_once_and_left_in_doubt(plane, fault, method, body):
    def serve(exchange):
        if exchange.path != "/risky":
            exchange.reply(200, "{}")
        elif fault == "reset":
            exchange.reset()
        elif fault == "cut off":
            exchange.reply(200, "{", length=9)
        else:
            exchange.close_connection = True

    with Server(serve, plane.serving) as server:
        client = client_of(plane, server.url)
        client.request(method, "/first", body=body)
        with pytest.raises(TransportError):
            client.request(method, "/risky", body=body)
        assert client.request(method, "/next", body=body) == b"{}"
    assert [request.path for request in server.requests] == ["/first", "/risky", "/next"]


def test_a_plain_answer_that_ends_amid_its_headers_is_no_success(plane):
    def serve(exchange):
        exchange.wfile.write(b"HTTP/1.1 500 Failure\r\nContent-Ty")
        exchange.close_connection = True

    with Server(serve) as server, pytest.raises(TransportError, match="cut off"):
        client_of(plane, server.url).request("DELETE", "/risky", body={})


def test_a_connection_that_has_gone_silent_is_given_up(plane):
    def choose(stream):
        return "ignore" if stream.connection == server.streams[0].connection else "answer"

    with Http2Server(plane.serving, choose) as server:
        client = client_of(plane, server.url, timeout=3)
        with pytest.raises(TransportError, match="did not finish answering"):
            client.request("GET", "/first")
        assert client.request("GET", "/next") == b"{}"


def test_a_real_server_that_sends_clients_away_costs_no_read_and_no_write(plane, kstale, stage):
    in_parallel(lambda number: stage.stuck(f"held-{number}"), range(120), 4)
    with plane.another_api_server(goaway_chance=0.02) as port, Relay(port) as relay:
        words = ("finalizers", "--older-than=0s", "-s", relay.url)
        runs = [kstale.json(*words) for _ in range(10)]
        repair = kstale.json(*words, "--patch", "--yes")
    assert {(run.code, len(run.items), len(run.report["gaps"])) for run in runs} == {(1, 120, 0)}
    assert (repair.code, {item["result"] for item in repair.items}) == (0, {"gone"})


def test_no_tls_secret_is_logged(kstale, tmp_path):
    assert kstale("finalizers", env={"SSLKEYLOGFILE": str(tmp_path / "keys")}).code == 0
    assert not (tmp_path / "keys").exists()


def test_a_watch_that_nobody_reads_holds_up_nothing_and_loses_nothing(plane, stage):
    names = [f"large-{number}" for number in range(40)]
    in_parallel(lambda name: stage.config_map(name, data={"a": "x" * (MIB // 2)}), names, 4)
    path = f"/api/v1/namespaces/{stage.name}/configmaps"
    # The watch starts from the server's cache, so that it need not wait for a busy etcd.
    watch = {"watch": "true", "resourceVersion": "0"}
    cached = f"{path}?resourceVersion=0"
    eventually(lambda: len(stage.api.call("GET", cached)["items"]) == len(names))

    def consume(response):
        for _ in range(3):
            assert len(json.loads(client.request("GET", path))["items"]) == len(names)
        lines = bytearray()
        while lines.count(b"\n") < len(names):
            chunk = next(response.chunks, None)
            assert chunk is not None, f"it ended after {len(lines)} bytes: {bytes(lines[-300:])}"
            lines += chunk
        return {json.loads(line)["object"]["metadata"]["name"] for line in lines.splitlines()}

    with Relay(plane.port) as relay:
        client = client_of(plane, relay.url, timeout=120)
        seen = client.exchange("GET", path, watch, {}, consume, extra_time=1)
    assert (seen, relay.connections) == (set(names), 1)


def test_many_unread_watches_do_not_use_up_the_connections_window(plane, stage):
    in_parallel(lambda n: stage.config_map(f"c{n}", data={"a": "x" * (MIB // 2)}), range(16), 4)
    path, client = f"/api/v1/namespaces/{stage.name}/configmaps", client_of(plane, plane.url, 60)

    def with_open_watches(number):
        if not number:
            return len(json.loads(client.request("GET", path))["items"])
        return client.exchange(
            "GET", path, {"watch": "true"}, {}, lambda _: with_open_watches(number - 1), None, 1
        )

    assert with_open_watches(20) == 16


def test_requests_in_flight_are_bounded(plane):
    def ask(_number):
        with pytest.raises(RequestError):
            client.request("GET", "/many")

    with Http2Server(plane.serving, lambda _stream: "ignore") as server:
        client = client_of(plane, server.url, timeout=12)
        asking = threading.Thread(target=in_parallel, args=(ask, range(150), 150))
        asking.start()
        eventually(lambda: len(server.streams) >= MOST_AT_ONCE)
        at_first = len(server.streams)
        asking.join()
    assert at_first == MOST_AT_ONCE


def test_ctrl_c_does_not_wait_for_a_silent_stream(plane, kstale):
    with Http2Server(plane.serving, lambda _stream: "ignore") as server:
        running = kstale.start("finalizers", "-s", server.url, "--request-timeout=1h")
        eventually(lambda: server.streams)
        running.send_signal(signal.SIGINT)
        assert kstale.finish(running).code == 130


def test_the_api_server_cannot_redirect_a_credential(plane, kstale):
    with (
        serving("{}", certificate=plane.serving) as other,
        serving("", 307, {"Location": f"{other.url}/api"}, certificate=plane.serving) as server,
    ):
        assert kstale("finalizers", "-s", server.url).code == 3
    assert server.requests and not other.requests


def test_a_metrics_address_cannot_redirect_to_a_file(kstale, tmp_path):
    (tmp_path / "metrics").write_text("process_start_time_seconds 1\n")
    with serving("", 302, {"Location": (tmp_path / "metrics").as_uri()}) as server:
        result = kstale("lag", "--threshold=1s", "--metrics-url", server.url)
    assert result.code == 3 and "is not an http(s) URL" in result.text


def test_a_server_under_the_systems_authorities_is_trusted(plane, kstale):
    path = plane.write_kubeconfig("public", certificate_authority=None)
    words = ("finalizers", "ns/default", "--kubeconfig", path)
    assert "is not trusted" in kstale(*words).err
    (empty := kstale.home / "no-authorities").touch()
    assert empty.name in kstale(*words, env={"SSL_CERT_FILE": str(empty)}).err
    assert kstale(*words, env={"SSL_CERT_FILE": str(plane.authority.certificate)}).code == 0


def test_a_proxy_gets_its_login_and_its_refusal_is_named(plane):
    with serving("", 407) as proxy:
        url = proxy.url.replace("//", "//ann:p%40ss@")
        with pytest.raises(TransportError, match=r"the proxy did not connect to \S+ HTTP 407$"):
            client_of(plane, plane.url, proxy_url=url).request("GET", "/api")
    assert proxy.requests[0].headers["Proxy-Authorization"] == "Basic YW5uOnBAc3M="


def test_an_https_proxy_is_checked_and_used(plane, monkeypatch, tmp_path):
    other = Authority(tmp_path, "other")
    with Server(lambda exchange: exchange.tunnel(plane.port), other.issue("proxy")) as proxy:
        with pytest.raises(TransportError, match="or of its proxy is not trusted"):
            client_of(plane, plane.url, proxy_url=proxy.url).request("GET", "/api")
        monkeypatch.setenv("SSL_CERT_FILE", str(other.certificate))
        assert client_of(plane, plane.url, proxy_url=proxy.url).request("GET", "/readyz") == b"ok"


def test_files_that_are_no_certificates_are_named(plane, tmp_path):
    (tmp_path / "junk").write_text("junk")
    chain, key = map(str, plane.authority.issue("carol"))
    junk, other_key = str(tmp_path / "junk"), str(plane.authority.issue("dave")[1])
    with pytest.raises(KstaleError, match="holds no PEM certificate"):
        client_of(plane, plane.url, certificate_authority=junk).request("GET", "/api")
    for pair in ((chain, other_key), (chain, junk), (junk, key)):
        user = dict(zip(("client-certificate", "client-key"), pair, strict=True))
        with pytest.raises(KstaleError, match="not a matching PEM pair"):
            client_of(plane, plane.url, user=user).request("GET", "/api")
