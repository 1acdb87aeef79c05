"""The HTTP API's routes for vhosts, users, permissions and limits."""

import base64
import hashlib

import pytest

from support.api import Api, path

NOT_FOUND = {"error": "Object Not Found", "reason": "Not Found"}
ALL = {"configure": ".*", "write": ".*", "read": ".*"}


def hash_of(password, algorithm, salt=b"salt"):
    digest = hashlib.new(algorithm, salt + password.encode()).digest()
    return base64.b64encode(salt + digest).decode()


def picked(document, *names):
    return [document[name] for name in names]


@pytest.fixture
def user_name(api, name):
    yield name
    api.request("DELETE", path("users", name))


def test_vhost_is_created_replaced_and_deleted(api, name):
    settings = {"description": "ours", "tags": "a, b", "default_queue_type": "quorum"}
    assert api.status("PUT", "vhosts", name, **settings) == 201
    shown = api.get("vhosts", name)
    assert shown["metadata"] == {**settings, "tags": ["a", "b"]}
    assert picked(shown, "name", "description", "tags", "default_queue_type", "tracing") == [
        name, "ours", ["a", "b"], "quorum", False]
    assert list(shown["cluster_state"].values()) == ["running"]
    assert name in [vhost["name"] for vhost in api.get("vhosts")]

    assert api.status("PUT", "vhosts", name, tracing=True) == 204
    assert api.status("PUT", "vhosts", name) == 204
    assert picked(api.get("vhosts", name), "description", "tags", "tracing") == ["", [], True]

    assert api.status("DELETE", "vhosts", name) == 204
    for method in "GET", "DELETE":
        reply = api.request(method, path("vhosts", name))
        assert (reply.status, reply.json) == (404, NOT_FOUND)


def test_creator_of_a_vhost_may_do_anything_there(api, vhost):
    assert api.get("vhosts", vhost, "permissions") == [{"user": api.user, "vhost": vhost, **ALL}]


def test_protected_vhost_cannot_be_deleted(api, vhost):
    assert api.status("POST", "vhosts", vhost, "deletion", "protection") == 204
    api.put("vhosts", vhost, description="still protected")
    assert api.get("vhosts", vhost)["protected_from_deletion"] is True
    reply = api.request("DELETE", path("vhosts", vhost))
    assert (reply.status, reply.json["error"]) == (412, "precondition_failed")
    assert api.status("DELETE", "vhosts", vhost, "deletion", "protection") == 204
    assert api.status("DELETE", "vhosts", vhost) == 204


@pytest.mark.parametrize("odd", ["a/b", "a b+c", "%2F", "é€", '"\\', "?x=1#y"])
def test_names_are_quoted_in_paths(api, make_vhost, name, odd):
    vhost = make_vhost(name + odd)
    api.put("queues", vhost, odd, durable=True)
    assert api.get("queues", vhost, columns="vhost,name") == [{"vhost": vhost, "name": odd}]


def test_user_is_created_changed_and_deleted(api, open_api, user_name):
    assert api.status("PUT", "users", user_name, password="one", tags="management, x") == 201
    shown = api.get("users", user_name)
    salt = base64.b64decode(shown["password_hash"])[:4]
    assert shown == {"name": user_name, "tags": ["management", "x"], "limits": {},
                     "hashing_algorithm": "rabbit_password_hashing_sha256",
                     "password_hash": hash_of("one", "sha256", salt)}
    assert shown in api.get("users")
    as_user = open_api(user=user_name, password="one")
    assert as_user.get("whoami") == {
        "name": user_name, "tags": ["management", "x"], "is_internal_user": True}

    assert api.status("PUT", "users", user_name, password="two", tags=["monitoring"]) == 204
    assert as_user.status("GET", "whoami") == 401
    as_user.password = "two"
    assert as_user.get("whoami")["tags"] == ["monitoring"]

    assert api.status("DELETE", "users", user_name) == 204
    assert as_user.status("GET", "whoami") == 401
    assert api.status("GET", "users", user_name) == 404


@pytest.mark.parametrize("algorithm", ["sha256", "sha512", "md5"])
def test_user_logs_in_with_a_given_hash(api, open_api, user_name, algorithm):
    api.put("users", user_name, tags="management", password_hash=hash_of("pä", algorithm),
            hashing_algorithm=f"rabbit_password_hashing_{algorithm}")
    assert open_api(user=user_name, password="pä").status("GET", "whoami") == 200


def test_hash_password_gives_a_hash_that_logs_in(api, open_api, user_name):
    made = api.get("auth", "hash_password", "s/cret")["ok"]
    api.put("users", user_name, tags="management", password_hash=made)
    assert open_api(user=user_name, password="s/cret").status("GET", "whoami") == 200


def test_put_without_a_password_clears_it_but_keeps_the_limits(api, make_user):
    user = make_user("management")
    api.put("user-limits", user.name, "max-channels", value=3)
    api.put("users", user.name, tags="management")
    assert picked(api.get("users", user.name), "password_hash", "limits") == [
        "", {"max-channels": 3}]
    assert user.api.status("GET", "whoami") == 401
    user.api.password = ""
    assert user.api.status("GET", "whoami") == 401


@pytest.mark.parametrize("body, reason", [
    ({"password": "a"}, "tags_not_present"),
    ({"tags": "", "password": "a", "password_hash": hash_of("a", "sha256")},
     "both_password_and_password_hash_are_provided"),
])
def test_incomplete_user_is_refused(api, user_name, body, reason):
    reply = api.request("PUT", path("users", user_name), body)
    assert (reply.status, reply.json) == (400, {"error": "bad_request", "reason": reason})
    assert api.status("GET", "users", user_name) == 404


def test_users_are_deleted_in_bulk(api, make_user, name):
    first, second, spared = (make_user().name for _ in range(3))
    assert api.status("POST", "users", "bulk-delete", users=[first, name, second]) == 204
    assert {user["name"] for user in api.get("users")} & {first, second, spared} == {spared}


def test_users_without_permissions_are_listed(api, make_user, vhost):
    idle, permitted = make_user().name, make_user("", vhost).name
    listed = {user["name"] for user in api.get("users", "without-permissions")}
    assert listed & {idle, permitted} == {idle}


@pytest.mark.warren_only(reason="RabbitMQ has no PATCH")
def test_patch_changes_only_what_it_names(api, make_user, make_vhost, name):
    user = make_user("management")
    assert api.request("PATCH", path("users", user.name), {"tags": "monitoring"}).status == 204
    assert user.api.get("whoami")["tags"] == ["monitoring"]
    user.api.password = "new"
    api.request("PATCH", path("users", user.name), {"password": "new"})
    assert user.api.get("whoami")["tags"] == ["monitoring"]

    vhost = make_vhost(description="kept")
    assert api.request("PATCH", path("vhosts", vhost), {"tags": ["t"]}).status == 204
    assert picked(api.get("vhosts", vhost), "description", "tags") == ["kept", ["t"]]
    for kind in "users", "vhosts":
        assert api.request("PATCH", path(kind, name), {"tags": ""}).status == 404


@pytest.mark.warren_only(reason="RabbitMQ's CLI does not use HTTP, so this needs its own")
def test_protected_user_is_left_to_the_operator(api, shared_broker, user_name):
    api.put("users", user_name, password="a", tags="protected")
    assert api.status("PUT", "users", user_name, password="b", tags="") == 400
    assert api.status("DELETE", "users", user_name) == 400
    assert api.status("POST", "users", "bulk-delete", users=[user_name]) == 400
    with Api(shared_broker.data_dir / "control.sock") as operator:
        assert operator.status("DELETE", "users", user_name) == 204


def test_if_none_match_spares_an_existing_user(api, user_name):
    statuses = [api.request("PUT", path("users", user_name), {"password": "a", "tags": tags},
                            {"If-None-Match": "*"}).status for tags in ("first", "second")]
    assert statuses == [201, 412]
    assert api.get("users", user_name)["tags"] == ["first"]


def test_permissions_are_set_listed_and_cleared(api, vhost, make_user):
    user, other = make_user().name, make_user("", vhost).name
    patterns = {"configure": "^a", "write": "", "read": ".*"}
    assert api.status("PUT", "permissions", vhost, user, **ALL) == 201
    assert api.status("PUT", "permissions", vhost, user, **patterns) == 204
    expected = {"user": user, "vhost": vhost, **patterns}
    assert api.get("permissions", vhost, user) == expected
    assert api.get("users", user, "permissions") == [expected]
    assert expected in api.get("permissions")
    assert {row["user"] for row in api.get("vhosts", vhost, "permissions")} == {
        user, other, api.user}

    assert api.status("DELETE", "permissions", vhost, user) == 204
    assert api.status("DELETE", "permissions", vhost, user) == 404
    assert api.get("users", user, "permissions") == []


@pytest.mark.parametrize("kind", ["permissions", "topic-permissions"])
def test_permissions_need_their_vhost_and_user(api, vhost, name, kind):
    for where in (vhost, name), (name, api.user):
        reply = api.request("PUT", path(kind, *where), {**ALL, "exchange": "x"})
        assert (reply.status, reply.reason) == (400, "vhost_or_user_not_found")
    assert api.status("GET", "users", name, kind) == 404
    assert api.status("GET", "vhosts", name, kind) == 404


def test_topic_permissions_are_kept_per_exchange(api, vhost, make_user):
    user, other = make_user().name, make_user().name
    api.put("topic-permissions", vhost, other, exchange="a", write="", read="")
    assert api.status("GET", "topic-permissions", vhost, user) == 404
    assert [api.status("PUT", "topic-permissions", vhost, user, exchange=exchange, write="^w",
                       read="^r") for exchange in "abc"] == [201, 204, 204]
    rows = [{"user": user, "vhost": vhost, "exchange": exchange, "write": "^w", "read": "^r"}
            for exchange in "abc"]

    def listed(*where):
        return sorted(api.get(*where), key=lambda row: row["exchange"])

    assert listed("topic-permissions", vhost, user) == rows
    assert listed("users", user, "topic-permissions") == rows
    assert len(listed("vhosts", vhost, "topic-permissions")) == 4
    assert rows[0] in api.get("topic-permissions")

    assert api.status("DELETE", "topic-permissions", vhost, user, "b") == 204
    assert listed("topic-permissions", vhost, user) == [rows[0], rows[2]]
    assert api.status("DELETE", "topic-permissions", vhost, user) == 204
    assert [row["user"] for row in listed("vhosts", vhost, "topic-permissions")] == [other]


@pytest.mark.parametrize("owner, second", [("vhost", "max-queues"), ("user", "max-channels")])
def test_limits_are_set_and_cleared_one_by_one(api, vhost, make_user, name, owner, second):
    kind = f"{owner}-limits"
    holder = vhost if owner == "vhost" else make_user().name
    assert api.get(kind, holder) == []
    assert api.status("PUT", kind, holder, "max-connections", value=-1) == 204
    assert api.status("PUT", kind, holder, second, value=5) == 204
    both = {owner: holder, "value": {"max-connections": -1, second: 5}}
    assert api.get(kind, holder) == [both]
    assert both in api.get(kind)

    assert api.status("PUT", kind, holder, "max-nothing", value=5) == 400
    assert api.status("PUT", kind, holder, second, value="many") == 400
    assert api.status("PUT", kind, holder, second) == 400
    assert api.status("GET", kind, name) == 404

    assert api.status("DELETE", kind, holder, "max-connections") == 204
    assert api.get(kind, holder) == [{owner: holder, "value": {second: 5}}]
    for _ in range(2):
        assert api.status("DELETE", kind, holder, second) == 204
    assert api.get(kind, holder) == []
