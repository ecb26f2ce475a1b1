"""kubectl is the oracle: the same kubeconfig must reach the same server as the same user."""

import base64
import json
import os
import socket
import socketserver
import sys
import threading
from pathlib import Path

import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from kstale.client import kubeconfig
from kstale.cluster.connection import Cluster, Feedback
from kstale.model.connection_options import ConnectionOptions
from kstale.model.support.errors import KstaleError
from kstale.model.support.parallel import in_parallel
from tests.sandbox.pki import Authority
from tests.sandbox.processes import eventually
from tests.sandbox.relay import splice
from tests.sandbox.running import Kstale
from tests.sandbox.servers import ApiProxy, Server, serving
from tests.sandbox.staging import Stage, allow, timestamp
from tests.sandbox.tools import program

REVIEW = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
PLUGIN_VERSION = "client.authentication.k8s.io/v1"


def connect(**options):
    return Cluster(ConnectionOptions(**options, interactive=False), Feedback(), "kstale")


def identity(cluster):
    answer = cluster.client.request(
        "POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", body=REVIEW
    )
    return json.loads(answer)["status"]["userInfo"]


@pytest.fixture
def whoami(monkeypatch, tmp_path):
    """The user that both kstale and kubectl turn out to be."""

    def ask(*kubeconfigs, flags=(), **options):
        listed = os.pathsep.join(map(str, kubeconfigs))
        monkeypatch.setenv("KUBECONFIG", listed)
        oracle = Kstale(tmp_path, listed).json(
            "auth", "whoami", *flags, command=[program("kubectl")]
        )
        assert oracle.code == 0, oracle.err
        assert identity(connect(**options)) == oracle.report["status"]["userInfo"]
        return oracle.report["status"]["userInfo"]["username"]

    return ask


def plugin(folder, script, **fields):
    (folder / "plugin.py").write_text(f"import json, sys\n{script}")
    entry = {"apiVersion": PLUGIN_VERSION, "command": sys.executable, "interactiveMode": "Never"}
    return {"exec": entry | {"args": [str(folder / "plugin.py")]} | fields}


def issuing(folder, **status):
    credential = {"apiVersion": PLUGIN_VERSION, "kind": "ExecCredential", "status": status}
    return plugin(
        folder, f"open({str(folder / 'runs')!r}, 'a').write('x')\nprint(json.dumps({credential}))"
    )


def test_the_first_file_wins_and_empty_or_missing_ones_are_skipped(plane, whoami, tmp_path):
    guest = plane.write_kubeconfig("guest", user={"token": plane.tokens["guest"]})
    (tmp_path / "empty").touch()
    renamed = tmp_path / "renamed"
    renamed.write_text(
        plane.kubeconfig.read_text().replace("sandbox\n", "b\n").replace(": user\n", ": b\n")
    )
    assert whoami(tmp_path / "missing", tmp_path / "empty", guest, plane.kubeconfig) == "guest"
    assert whoami(renamed, guest) == "admin"
    assert whoami(guest, renamed, flags=["--context=b"], context="b") == "admin"
    assert whoami(guest, renamed, flags=["--user=b"], user="b") == "admin"


def test_certificates_and_token_files_resolve_against_their_own_file(plane, whoami):
    chain, key = plane.authority.issue("carol", "devs")
    (plane.folder / "guest-token").write_text(plane.tokens["guest"] + "\n")
    files = {"client-certificate": chain.name, "client-key": key.name}
    inline = {
        f"{k}-data": base64.b64encode((plane.folder / v).read_bytes()).decode()
        for k, v in files.items()
    }
    for user, name in [
        (files, "carol"),
        (inline, "carol"),
        ({"tokenFile": "guest-token"}, "guest"),
    ]:
        assert (
            whoami(plane.write_kubeconfig("k", user=user, certificate_authority="ca.crt")) == name
        )


def test_impersonation_is_read_from_the_kubeconfig_and_from_flags(plane, whoami):
    user = {
        "token": plane.tokens["admin"],
        "as": "zoë",
        "as-groups": ["a", "b"],
        "as-user-extra": {"x/y": ["1"]},
    }
    path = plane.write_kubeconfig("k", user=user)
    assert whoami(path) == "zoë"
    assert (
        whoami(path, flags=["--as=bob", "--as-group=c"], as_user="bob", as_groups=("c",)) == "bob"
    )


def test_a_plugin_runs_once_for_all_threads_and_again_on_expiry(plane, tmp_path):
    user = issuing(tmp_path, token=plane.tokens["guest"])
    cluster = connect(kubeconfig=str(plane.write_kubeconfig("k", user=user)))
    assert {u["username"] for u in in_parallel(identity, [cluster] * 16)} == {"guest"}
    assert (tmp_path / "runs").read_text() == "x"
    issuing(tmp_path, token=plane.tokens["guest"], expirationTimestamp=timestamp(ago=-1))
    cluster = connect(kubeconfig=str(plane.folder / "k"))
    identity(cluster)
    issuing(tmp_path, token=plane.tokens["admin"])
    eventually(lambda: identity(cluster)["username"] == "admin")


def test_a_plugin_can_issue_a_certificate_whose_key_touches_no_disk(
    plane, whoami, tmp_path, monkeypatch
):
    chain, key = plane.authority.issue("dave")
    user = issuing(tmp_path, clientCertificateData=chain.read_text(), clientKeyData=key.read_text())
    assert whoami(plane.write_kubeconfig("k", user=user)) == "dave"
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "no-such-folder"))
    assert identity(connect())["username"] == "dave"


def test_a_failing_plugin_stops_everything(plane, kstale, tmp_path):
    user = plugin(tmp_path, "sys.exit('login expired')", installHint="get it from ops")
    with ApiProxy(plane) as proxy:
        result = kstale(
            "lag", "--kubeconfig", plane.write_kubeconfig("k", user=user, server=proxy.url)
        )
    assert (result.code, proxy.requests) == (3, [])
    assert "login expired" in result.err and "get it from ops" in result.err


def test_proxy_url_server_name_and_path_prefix_are_honoured(plane, whoami):
    def strip_prefix(exchange):
        if not exchange.path.startswith("/clusters/a/"):
            return not exchange.reply(404)
        exchange.path = exchange.path.removeprefix("/clusters/a")
        return False

    with ApiProxy(plane, strip_prefix) as front, Server(lambda e: e.tunnel(front.port)) as proxy:
        settings = {
            "server": "https://localhost:1/clusters/a/",
            "tls_server_name": "kubernetes.sandbox",
        }
        assert whoami(plane.write_kubeconfig("k", proxy_url=proxy.url, **settings)) == "admin"


def test_https_proxy_is_honoured(plane, whoami, monkeypatch):
    with Server(lambda exchange: exchange.tunnel(plane.port)) as proxy:
        monkeypatch.setenv("HTTPS_PROXY", proxy.url)
        monkeypatch.setenv("NO_PROXY", "other.sandbox")
        path = plane.write_kubeconfig("k", server="https://kubernetes.sandbox")
        assert identity(connect(kubeconfig=str(path)))["username"] == "admin"
    assert proxy.requests[0].path == "kubernetes.sandbox:443"


def test_an_https_proxy_may_be_signed_by_the_clusters_authority(plane, whoami):
    certificate = plane.authority.issue("proxy")
    with Server(lambda exchange: exchange.tunnel(plane.port), certificate) as proxy:
        assert whoami(plane.write_kubeconfig("k", proxy_url=proxy.url)) == "admin"


def test_a_broken_block_in_a_bundle_is_passed_over(plane, whoami, tmp_path):
    broken = "-----BEGIN CERTIFICATE-----\nbm90IG9uZQ==\n-----END CERTIFICATE-----\n"
    (bundle := tmp_path / "bundle.crt").write_text(broken + plane.authority.certificate.read_text())
    assert whoami(plane.write_kubeconfig("k", certificate_authority=str(bundle))) == "admin"


def test_ssl_cert_dir_needs_no_hashed_names(plane, tmp_path):
    (folder := tmp_path / "certificates").mkdir()
    (folder / "cluster.pem").write_text(plane.authority.certificate.read_text())
    run = Kstale(tmp_path, plane.write_kubeconfig("k", certificate_authority=None))
    for words, command in (
        (("get", "ns"), {"command": [program("kubectl")]}),
        (("why", "ns/default"), {}),
    ):
        assert run(*words, **command).code != 0
        assert run(*words, env={"SSL_CERT_DIR": str(folder)}, **command).code == 0


def test_a_socks_proxy_is_honoured(plane, whoami):
    class Socks(socketserver.BaseRequestHandler):
        def handle(self):
            for reply in (b"\5\0", b"\5\0\0\1" + bytes(6)):
                self.request.recv(512)
                self.request.sendall(reply)
            with socket.create_connection(("127.0.0.1", plane.port)) as upstream:
                splice(self.request, upstream)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Socks) as proxy:
        proxy.daemon_threads = True
        threading.Thread(target=proxy.serve_forever, daemon=True).start()
        url = f"socks5://127.0.0.1:{proxy.server_address[1]}"
        settings = {"server": "https://localhost:1", "tls_server_name": "kubernetes.sandbox"}
        assert whoami(plane.write_kubeconfig("k", proxy_url=url, **settings)) == "admin"
        proxy.shutdown()


@pytest.mark.parametrize(
    "new_key",
    [
        lambda: rsa.generate_private_key(65537, 2048),
        lambda: ec.generate_private_key(ec.SECP384R1()),
        lambda: ec.generate_private_key(ec.SECP521R1()),
        ed25519.Ed25519PrivateKey.generate,
    ],
    ids=["RSA", "P-384", "P-521", "Ed25519"],
)
def test_each_kind_of_key_serves_for_the_user_and_for_the_server(plane, whoami, new_key):
    chain, key = plane.authority.issue("frank", key=new_key())
    user = {"client-certificate": str(chain), "client-key": str(key)}
    assert whoami(plane.write_kubeconfig("k", user=user)) == "frank"
    with serving("{}", certificate=(chain, key)) as server:
        client = connect(kubeconfig=str(plane.write_kubeconfig("k", server=server.url))).client
        assert client.request("GET", "/") == b"{}"


def test_an_encrypted_key_is_named_as_such(plane):
    chain, key = plane.authority.issue("heidi")
    private = serialization.load_pem_private_key(key.read_bytes(), None)
    locked = serialization.BestAvailableEncryption(b"hunter2")
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    key.write_bytes(private.private_bytes(pem, form, locked))
    user = {"client-certificate": str(chain), "client-key": str(key)}
    with pytest.raises(KstaleError, match="key is encrypted"):
        identity(connect(kubeconfig=str(plane.write_kubeconfig("k", user=user))))


def test_a_name_is_looked_up_once_and_by_the_system(plane, monkeypatch):
    asked, look_up = [], socket.getaddrinfo

    def as_on_a_vpn(host, *others, **settings):
        asked.append(host)
        if host == "unknown.sandbox":
            raise socket.gaierror
        return look_up("127.0.0.1", *others, **settings)

    monkeypatch.setattr(socket, "getaddrinfo", as_on_a_vpn)
    path = plane.write_kubeconfig("k", server=f"https://kubernetes.sandbox:{plane.port}")
    users = in_parallel(identity, [connect(kubeconfig=str(path))] * 16)
    # Twice, if the run falls into two periods of the cache.
    assert {user["username"] for user in users} == {"admin"} and len(asked) <= 2
    path = plane.write_kubeconfig("k", server="https://unknown.sandbox")
    with pytest.raises(KstaleError, match=r"cannot connect to unknown\.sandbox: no such host"):
        identity(connect(kubeconfig=str(path)))


def test_a_port_forward_has_every_setting_of_the_kubeconfig(plane, kstale, static_pod, tmp_path):
    chain, key = plane.authority.issue("grace", "system:masters")
    user = issuing(tmp_path, clientCertificateData=chain.read_text(), clientKeyData=key.read_text())
    certificate = plane.authority.issue("proxy")
    with (
        Server(lambda exchange: exchange.tunnel(plane.port), certificate) as proxy,
        serving("# nothing\n") as metrics,
    ):
        settings = {"server": "https://localhost:1", "tls_server_name": "kubernetes.sandbox"}
        path = plane.write_kubeconfig("k", user=user, proxy_url=proxy.url, **settings)
        words = ("lag", "--kubeconfig", path, "--pod", static_pod(metrics.port, mirror=False))
        reader = Stage(plane.api).user([allow("get list", "pods")], everywhere=True)
        refused = kstale(*words, "--as", reader)
        assert not metrics.requests and "pods/portforward" in refused.text
        kstale(*words, env={"TMPDIR": str(tmp_path / "no-such-folder")})
    assert [request.route for request in metrics.requests] == ["/metrics"]


def test_chain_expiry_and_name_are_still_checked(plane, tmp_path):
    bad = {
        "issuer": Authority(tmp_path, "other").issue("a"),
        "expired": plane.authority.issue("old", days=-1),
        "mismatch": plane.authority.issue("elsewhere", hosts=["elsewhere.sandbox"]),
    }
    for problem, certificate in bad.items():
        with serving("", certificate=certificate) as server:
            path = plane.write_kubeconfig("k", server=server.url)
            with pytest.raises(KstaleError, match=f"not trusted.*{problem}"):
                identity(connect(kubeconfig=str(path)))


def test_in_cluster_credentials_are_the_fallback(plane, monkeypatch, tmp_path):
    (tmp_path / "token").write_text(plane.tokens["guest"])
    (tmp_path / "ca.crt").write_text(plane.authority.certificate.read_text())
    (tmp_path / "namespace").write_text("shop")
    monkeypatch.setattr(kubeconfig, "SERVICE_ACCOUNT", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", "127.0.0.1")
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(plane.port))
    assert (identity(connect())["username"], connect().namespace) == ("guest", "shop")


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_files_read_the_same_however_they_were_saved(plane, tmp_path, encoding):
    def save(name, text):
        (tmp_path / name).write_text(text, encoding=encoding, newline="\r\n")
        return str(tmp_path / name)

    authority = save("ca", plane.authority.certificate.read_text())
    user = {"tokenFile": save("token", plane.tokens["guest"] + "\n")}
    text = plane.write_kubeconfig("k", user=user, certificate_authority=authority).read_text()
    assert identity(connect(kubeconfig=save("config", text)))["username"] == "guest"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("users:\n- user: {token: hunter2\n", "not valid YAML at line"),
        ("clusters: hunter2", "$.clusters"),
        ("current-context: gone", "no context 'gone'"),
        ("{current-context: a, contexts: [{name: a, context: {cluster: b}}]}", "no cluster 'b'"),
        ("", "set KUBECONFIG"),
    ],
)
def test_a_bad_kubeconfig_is_explained_without_quoting_it(tmp_path, text, message):
    (tmp_path / "config").write_text(text)
    result = Kstale(tmp_path, tmp_path / "config")("lag")
    assert result.code == 3 and message in result.err and "hunter2" not in result.err


def test_legacy_discovery_finds_what_aggregated_discovery_finds(plane):
    def legacy(exchange):
        exchange.headers.replace_header("Accept", "application/json")

    def built_in(cluster):
        return {
            (r.name, r.version, r.kind, r.namespaced, r.verbs, r.short_names)
            for r in cluster.resources.preferred
        }

    with ApiProxy(plane, legacy) as proxy:
        old = built_in(connect(kubeconfig=str(plane.kubeconfig), server=proxy.url))
    assert "/apis/apps/v1" in {request.route for request in proxy.requests}
    assert old == built_in(connect(kubeconfig=str(plane.kubeconfig)))
    assert {name for name, *_ in old} == set(plane.kubectl("api-resources", "-o", "name").split())


@pytest.mark.parametrize(
    "text",
    [
        "deploy",
        "Deployment",
        "deployments.v1.apps",
        "deployment.app",
        "svc",
        "ev",
        "events.events.k8s.io",
        "hpa",
    ],
)
def test_types_resolve_as_in_kubectl(plane, text):
    with ApiProxy(plane) as proxy:
        path = plane.write_kubeconfig("k", server=proxy.url)
        plane.kubectl("--kubeconfig", path, "get", text)
        expected = proxy.requests[-1].route
    assert (
        connect(kubeconfig=str(plane.kubeconfig)).resources.resolve(text).path("default")
        == expected
    )


@pytest.mark.parametrize("name", ["1:20", "=", "plain"])
def test_tabs_and_odd_names_read_as_in_kubectl(plane, whoami, tmp_path, name):
    text = plane.kubeconfig.read_text()
    (tmp_path / "json").write_text(json.dumps(yaml.safe_load(text), indent="\t"))
    assert whoami(tmp_path / "json") == "admin"
    text = text.replace("sandbox\n", f"{name}\t# a comment\n").replace("token: ", "token:\t")
    text = text.replace("    server:", "    insecure-skip-tls-verify: !!bool false\n    server:")
    (tmp_path / "yaml").write_text(text.replace("kind: Config", "kind: Config\t"))
    assert whoami(tmp_path / "yaml") == "admin"
    assert connect().context.name == name


@pytest.mark.parametrize(
    ("policy", "allowlist", "runs"),
    [
        (None, None, True),
        ("AllowAll", None, True),
        ("DenyAll", None, False),
        ("denyall", None, False),
        ("Allowlist", [{"command": sys.executable}], True),
        ("Allowlist", [{"name": "other"}, {"name": Path(sys.executable).name}], True),
        ("Allowlist", [{"command": "/elsewhere/" + Path(sys.executable).name}], False),
        ("Allowlist", [{"command": sys.executable}, {}], False),
        ("Allowlist", [{"command": sys.executable, "name": "other"}], False),
        ("Allowlist", [], False),
        ("Allowlist", None, False),
        (None, [{"command": sys.executable}], False),
    ],
)
def test_kuberc_decides_whether_a_plugin_runs(plane, kstale, tmp_path, policy, allowlist, runs):
    """The answers are kubectl 1.37's, except that it ignores a file with two names in one entry."""
    preferences = {
        "apiVersion": "kubectl.config.k8s.io/v1beta1",
        "kind": "Preference",
        "credentialPluginPolicy": policy,
        "credentialPluginAllowlist": allowlist,
    }
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/kuberc").write_text(yaml.safe_dump(preferences), encoding="utf-16")
    path = plane.write_kubeconfig("k", user=issuing(tmp_path, token=plane.tokens["admin"]))
    words = ("finalizers", "ns/default", "--kubeconfig", path)
    result = kstale(*words)
    assert ((tmp_path / "runs").exists(), result.code) == (runs, 0 if runs else 3)
    assert runs or ".kube/kuberc" in result.err
    assert kstale(*words, env={"KUBERC": "off"}).code == 0


def test_a_broken_kuberc_is_no_permission(plane, kstale, tmp_path):
    path = plane.write_kubeconfig("k", user=issuing(tmp_path, token=plane.tokens["admin"]))
    words = ("finalizers", "ns/default", "--kubeconfig", path)
    (tmp_path / ".kube").mkdir()
    (tmp_path / ".kube/kuberc").write_text("credentialPluginPolicy: DenyAll\n[")
    assert kstale(*words).code == kstale(*words, env={"KUBERC": "missing"}).code == 3
    assert not (tmp_path / "runs").exists()
    (tmp_path / ".kube/kuberc").write_text("aliases: [")
    assert kstale(*words).code == 0
