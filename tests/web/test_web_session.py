import http.server
import threading

from playwright.sync_api import expect


def test_the_printed_link_signs_in_once_and_signing_out_revokes_it(served, tab):
    link = served.web_link()
    tab.goto(link)
    expect(tab.get_by_role("heading", name="Overview")).to_be_visible()
    assert "sign-in" not in tab.url
    tab.open("jobs")
    expect(tab.get_by_text("berth submit -- echo hello")).to_be_visible()
    secret = tab.evaluate("localStorage['berth.token']")
    with tab.expect_response("**/RevokeToken"):
        tab.press("Sign out")
    served.post("WhoAmI", secret, 401)
    tab.goto(link)
    expect(tab.get_by_role("alert")).to_contain_text("berth ui")


def test_a_wrong_token_is_refused_and_a_revoked_one_signs_out(served, tab):
    tab.goto(f"{tab.origin}/")
    tab.get_by_label("Token").fill("guess")
    tab.keyboard.press("Enter")
    expect(tab.get_by_role("alert")).to_contain_text("token")
    made = served.json("token", "create", "--user", "ana")
    tab.sign_in(f" {made['secret']} ")
    served.run("token", "revoke", made["token"]["id"])
    expect(tab.get_by_role("heading", name="Sign in to berth")).to_be_visible()


def test_actions_follow_permissions(cluster, tab):
    cluster.serve("--no-agent").agent("n", "--simulate", "1")
    cluster.run("queue", "create", "seen", "--permit", "user:ana=watch,cancel")
    for queue in ("seen", "default"):
        cluster.submit("--queue", queue, "--", "sleep", "999")
    tab.sign_in(cluster.mint("--user", "ana"), "jobs")
    expect(tab.rows("Jobs")).to_have_count(1)

    def actions(path):
        tab.open(path)
        return tab.get_by_role("main").get_by_role("button").all_inner_texts()

    assert set(actions("jobs/1")) - {"Download"} == {"Cancel"}
    for path in ("nodes", "queues", "queues/seen", "jobs/2"):
        assert actions(path) == [], path
    expect(tab.get_by_text("another user's")).to_be_visible()


def test_a_lost_connection_is_shown_and_mends_itself(served, tab, gate):
    job = served.submit(*gate.job(before="echo before", after="echo after"))
    tab.sign_in(path=f"jobs/{job}")
    expect(tab.get_by_role("log")).to_have_text("before")
    served.kill_server()
    expect(tab.get_by_text("Connection lost.")).to_be_visible()
    gate.open()
    served.serve("--name", "here", "--cpus", "4", "--memory", "4G")
    expect(tab.get_by_role("log")).to_have_text("before after")
    expect(tab.get_by_text("Connection lost.")).to_have_count(0)
    expect(tab.locator(".heading .badge")).to_have_text("Succeeded")


class BlankPage(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        self.send_response(200)
        self.send_header("Content-Type", "text/html")
        self.end_headers()
        self.wfile.write(b"<body></body>")


def test_a_page_of_another_origin_can_neither_act_nor_frame(cluster, tab):
    """The server runs with --no-auth, so only the origin tells the two pages' requests apart."""
    cluster.serve("--no-agent", "--no-auth")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), BlankPage) as site:
        threading.Thread(target=site.serve_forever, daemon=True).start()
        other = tab.context.new_page()
        other.goto(f"http://127.0.0.1:{site.server_port}/")
        site.shutdown()
    url = f"{tab.origin}/berth/v1/CreateQueue"
    send = """([url, name]) =>
        fetch(url, {method: "POST", mode: "no-cors", body: JSON.stringify({name})})"""
    other.evaluate(send, [url, "theirs"])
    with other.expect_console_message(lambda message: "frame-ancestors" in message.text):
        other.set_content(f'<iframe src="{tab.origin}/ui/"></iframe>')
    other.set_content(f'<form method="post" action="{url}?name=form"><button>Go</button></form>')
    with other.expect_response("**/CreateQueue*") as answer:
        other.get_by_role("button").click()
    assert answer.value.status == 403

    tab.open("queues")
    tab.evaluate(send, [url, "ours"])
    expect(tab.rows("Queues")).to_contain_text(["default", "ours"])
    expect(tab.rows("Queues")).to_have_count(2)
