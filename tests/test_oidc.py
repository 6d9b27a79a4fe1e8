"""Bearer tokens of an OpenID Connect issuer, signed by PyJWT."""

import http.server
import json
import ssl
import threading
import time

import jwt
import pytest
from certificates import Authority
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from harness import PATIENCE, until


class Issuer(http.server.ThreadingHTTPServer):
    class Pages(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            url = self.server.url
            found = {"issuer": url, "jwks_uri": f"{url}/keys"}
            body = json.dumps(self.server.key_set() if self.path == "/keys" else found).encode()
            self.send_response(200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), self.Pages)
        self.authority = Authority(folder)
        self.authority.issue("issuer", folder / "issuer.crt", folder / "issuer.key")
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(folder / "issuer.crt", folder / "issuer.key")
        self.socket = context.wrap_socket(self.socket, server_side=True)
        self.url = f"https://127.0.0.1:{self.server_port}"
        self.keys = {
            "RS256": rsa.generate_private_key(65537, 2048),
            "ES256": ec.generate_private_key(ec.SECP256R1()),
        }
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()

    def key_set(self):
        def describe(name, key):
            return jwt.get_algorithm_by_name(name).to_jwk(key.public_key(), as_dict=True) | {
                "kid": name
            }

        return {"keys": [describe(*each) for each in self.keys.items()]}

    def token(self, algorithm="RS256", key=None, **claims):
        claims = {"iss": self.url, "aud": "berth", "sub": "ana", "exp": time.time() + 600} | claims
        claims = {name: value for name, value in claims.items() if value is not None}
        key = None if algorithm == "none" else key or self.keys[algorithm]
        return {"BERTH_TOKEN": jwt.encode(claims, key, algorithm, {"kid": algorithm})}


@pytest.fixture
def issuer(cluster):
    with Issuer(cluster.folder) as issuer:
        flags = [
            "--oidc-issuer",
            issuer.url,
            "--oidc-audience",
            "berth",
            "--oidc-ca",
            issuer.authority.certificate,
        ]
        grants = [
            "create_queue=group:ops",
            "cordon_nodes=scope:nodes",
            "delete_queue=claim:role=boss",
        ]
        cluster.serve("--no-agent", *flags, *(f"--grant={each}" for each in grants))
        until(lambda: cluster.run("login", env=issuer.token(), code=None).returncode == 0)
        yield issuer
        issuer.shutdown()


def test_claims_give_the_user_their_groups_and_their_rights(cluster, issuer):
    token = issuer.token(
        "ES256", groups=["ops"], scope="openid nodes", role="boss", aud=["x", "berth"]
    )
    assert cluster.json("login", env=token) == {
        "user": "ana",
        "groups": ["ops", "everyone"],
        "rights": ["create_queue", "delete_queue", "cordon_nodes"],
    }
    assert cluster.show(cluster.submit("--", "true", env=issuer.token()))["owner"] == "ana"


def test_a_token_that_is_not_right_in_every_way_is_refused(cluster, issuer):
    for cause, token in {
        "expired": issuer.token(exp=time.time() - 600),
        "no expiry": issuer.token(exp=None),
        "not valid yet": issuer.token(nbf=time.time() + 600),
        "audience": issuer.token(aud="other"),
        "its issuer": issuer.token(iss="https://other.invalid"),
        "signature": issuer.token(key=rsa.generate_private_key(65537, 2048)),
        "'none' is not accepted": issuer.token("none"),
        "'HS256' is not accepted": issuer.token("HS256", key="k" * 32),
        "vouch for root": issuer.token(sub="root"),
        "keeps for itself": issuer.token(sub="agent:hosts"),
    }.items():
        assert cause in cluster.error("jobs", env=token)


def test_new_keys_are_fetched_and_withdrawn_ones_dropped(cluster, issuer):
    old = issuer.token()
    issuer.keys = {"PS384": issuer.keys["RS256"]}
    cluster.run("jobs", env=issuer.token("PS384"))
    assert "has no key" in cluster.error("jobs", env=old)


def test_the_first_call_after_a_key_is_replaced_under_its_old_id(cluster, issuer):
    issuer.keys["RS256"] = rsa.generate_private_key(65537, 2048)
    assert cluster.post("WhoAmI", issuer.token()["BERTH_TOKEN"])["user"] == "ana"


@pytest.mark.parametrize("groups", [300, 1800])
def test_a_token_with_many_groups(cluster, issuer, groups):
    token = issuer.token(groups=[f"a-rather-long-name-{n}" for n in range(groups - 1)] + ["ops"])
    assert len(token["BERTH_TOKEN"]) > 30 * groups
    assert cluster.json("login", env=token)["rights"] == ["create_queue"]
    assert len(cluster.post("WhoAmI", token["BERTH_TOKEN"])["groups"]) == groups + 1


def test_a_token_beyond_the_limit_is_refused_with_the_limit(cluster, issuer):
    assert "limit of 60" in cluster.error("jobs", env=issuer.token(more="x" * 50_000))


def test_a_watch_ends_when_its_token_expires(cluster, issuer):
    job = cluster.submit("--", "true", env=issuer.token())
    expiry = time.time() + 5
    watch = cluster.start("watch", job, env=issuer.token(exp=expiry))
    assert "submitted" in watch.stdout.readline()
    assert watch.wait(PATIENCE) == 1
    assert time.time() >= expiry
    assert "has expired" in watch.stderr.read()


def test_an_issuer_needs_https_and_an_audience(cluster):
    check = ("serve", "--check", "--oidc-issuer")
    assert "https://" in cluster.error(*check, "http://issuer.invalid", code=2)
    assert "needs --oidc-audience" in cluster.error(*check, "https://issuer.invalid", code=2)
