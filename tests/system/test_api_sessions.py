"""The console's files, and the login sessions of browsers."""

import base64
import re

import pytest

from support.api import Api, Session, path
from support.waiting import Stopwatch, wait_until

pytestmark = pytest.mark.warren_only(reason="RabbitMQ's console has other files and logins")


@pytest.fixture
def stranger(open_api):
    return open_api(user=None)


def test_page_needs_no_login_and_loads_only_its_own_files(stranger):
    page = stranger.request("GET", "/")
    assert (page.status, page.headers.get_content_type()) == (200, "text/html")
    policy = page.headers["Content-Security-Policy"]
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
    assert "unsafe" not in policy and "*" not in policy

    names = re.findall(r'(?:src|href)="([^"]*)"', page.body.decode())
    assert sorted(names) == ["console.css", "console.js", "icon.svg"]
    for name in names:
        file = stranger.request("GET", f"/{name}")
        again = stranger.request("GET", f"/{name}", headers={"If-None-Match": file.headers["ETag"]})
        assert (file.status, again.status, again.body) == (200, 304, b"")
    for target in ["/absent", "/console.js/more", "/../console.js"]:
        assert stranger.request("GET", target).status == 404


def test_page_and_sessions_lie_within_the_prefix(start_broker):
    broker = start_broker({"management.path_prefix": "/a/b", "management.login_session_timeout": 2})
    with Api(broker.management_url, None) as outside, Api(outside.url + "/a/b", None) as inside:
        assert outside.request("GET", "/").status == 404
        assert outside.request("GET", "/a/b").headers["Location"] == "/a/b/"
        assert inside.request("GET", "/").status == 200
        session = Session(inside)
        assert "Max-Age=120;" in session.set_cookie
        assert session.whoami(inside).json["name"] == "guest"


def test_session_needs_both_halves_and_never_draws_a_challenge(stranger):
    session, other = Session(stranger), Session(stranger)
    assert session.whoami(stranger).json["name"] == "guest"
    assert "; HttpOnly; SameSite=Strict" in session.set_cookie

    raw = base64.b64decode(session.token)
    prolonged = base64.b64encode(b"\x01" + raw[1:]).decode()
    for token, cookie in [(session.token, ""), (other.token, session.cookie), ("", session.cookie),
                          (prolonged, session.cookie), ("%%%", session.cookie),
                          ("A" * 5000, session.cookie), (session.token, session.cookie[:-1])]:
        reply = stranger.request("GET", path("whoami"),
                                 headers={"X-Warren-Session": token, "Cookie": cookie})
        assert (reply.status, reply.json["error"]) == (401, "session_ended")
        assert "WWW-Authenticate" not in reply.headers
    assert stranger.request("GET", path("whoami"), headers={"Cookie": session.cookie}).status == 401


def test_other_sites_can_neither_log_in_nor_use_a_session(stranger, name):
    elsewhere = {"Origin": "http://elsewhere.example", "Sec-Fetch-Site": "cross-site"}
    login = {"username": "guest", "password": "guest"}
    assert stranger.request("POST", path("session"), login, elsewhere).status == 403
    assert stranger.request("PUT", path("vhosts", name), {},
                            {**Session(stranger).headers, **elsewhere}).status == 403


def test_session_follows_its_users_password_tags_and_existence(api, stranger, make_user):
    user = make_user("management")
    session = Session(stranger, user.name, user.password)
    assert stranger.request("GET", path("users"), headers=session.headers).status == 401
    api.request("PATCH", path("users", user.name), {"tags": "administrator"})
    assert stranger.request("GET", path("users"), headers=session.headers).status == 200

    api.put("users", user.name, password=user.password, tags="management")
    assert session.whoami(stranger).status == 401
    session = Session(stranger, user.name, user.password)
    api.delete("users", user.name)
    assert session.whoami(stranger).status == 401


def test_logging_out_removes_the_cookie(stranger):
    name = Session(stranger).cookie.partition("=")[0]
    assert stranger.delete("session").headers["Set-Cookie"].startswith(f"{name}=; Max-Age=0;")


def test_logging_out_ends_that_session_alone_and_for_good(api, stranger, make_user):
    user = make_user("management")
    before = api.get("users", user.name)
    earlier, session, later = (Session(stranger, user.name, user.password) for _ in range(3))
    half = {"X-Warren-Session": earlier.token}
    assert stranger.request("DELETE", path("session"), headers=half).status == 204
    assert [session.log_out(stranger).status for _ in range(2)] == [204, 204]
    assert api.get("users", user.name) == before

    api.post("definitions", users=[{**before, "logouts": []}])
    assert [each.whoami(stranger).status for each in (earlier, session, later)] == [200, 401, 200]
    api.delete("users", user.name)
    api.post("definitions", users=[before])
    assert session.whoami(stranger).status == 401


def test_logouts_beyond_those_kept_end_older_sessions_and_revive_none(stranger, make_user):
    user = make_user("management")
    oldest, *middle, newest = (Session(stranger, user.name, user.password) for _ in range(68))
    for session in middle[3:]:
        session.log_out(stranger)
    assert oldest.whoami(stranger).status == 200
    for session in middle[:3]:
        session.log_out(stranger)
    Session(stranger, user.name, user.password).log_out(stranger)
    assert {session.whoami(stranger).status for session in [oldest, *middle]} == {401}
    assert newest.whoami(stranger).status == 200


def test_bad_logins_get_no_cookie(stranger, make_user):
    user = make_user("")
    for body, status in [({"username": user.name, "password": user.password}, 401),
                         ({"username": user.name, "password": "wrong"}, 401),
                         ({"username": user.name}, 400), ({"username": [], "password": ""}, 400),
                         ({"username": "u", "password": "p" * 20_000}, 413)]:
        reply = stranger.request("POST", path("session"), body)
        assert reply.status == status
        assert "Set-Cookie" not in reply.headers and "WWW-Authenticate" not in reply.headers


def test_guessing_is_slowed_and_a_restart_ends_a_lone_nodes_sessions(start_broker, open_api):
    broker = start_broker()
    stranger = open_api(broker, user=None)
    session = Session(stranger)
    stopwatch = Stopwatch()
    for _ in range(4):  # the first three are free
        assert stranger.status("POST", "session", username="guest", password="wrong") == 401
    stopwatch.assert_reached(200)
    broker.restart()
    assert session.whoami(stranger).status == 401


def test_session_expires(start_broker, open_api, long):
    if not long:
        pytest.skip("takes a minute; see --long")
    stranger = open_api(start_broker({"management.login_session_timeout": 1}), user=None)
    stopwatch, session = Stopwatch(), Session(stranger)
    wait_until(lambda: session.whoami(stranger).status == 401, "the session's end", 120)
    stopwatch.assert_reached(59_000)
