"""Paging, sorting, filtering and `columns`, which every list of the HTTP API shares."""

import http.client
import json
import random
import socket
from urllib.parse import urlsplit

import pytest

from support.api import path

NAMES = ["Beta", "alpha", "alpha.2", "delta", "gamma"]


def import_queues(api, vhost, arguments_by_name):
    api.post("definitions", vhost, queues=[
        {"name": name, "durable": False, "auto_delete": False, "arguments": arguments}
        for name, arguments in arguments_by_name.items()])


def names(rows):
    return [row["name"] for row in rows]


@pytest.fixture
def queues(api, vhost):
    """Lists five queues, whose x-max-length is 10 to the power of their number from the end."""
    import_queues(api, vhost, {name: {"x-max-length": 10**power}
                               for power, name in enumerate(reversed(NAMES))})
    return lambda **query: api.get("queues", vhost, **query)


def test_list_is_sorted_by_any_field(queues):
    assert names(queues()) == names(queues(sort="durable")) == names(queues(sort="none")) == NAMES
    assert names(queues(sort="name", sort_reverse=True)) == NAMES[::-1]
    assert names(queues(sort="arguments.x-max-length")) == NAMES[::-1]


def test_page_says_where_it_stands(queues):
    assert queues(page=2, page_size=2, columns="name") == {
        "items": [{"name": "alpha.2"}, {"name": "delta"}], "item_count": 2, "filtered_count": 5,
        "total_count": 5, "page": 2, "page_size": 2, "page_count": 3}
    assert names(queues(page=3, page_size=2)["items"]) == ["gamma"]
    assert names(queues(page=1, page_size=2, sort_reverse=True)["items"]) == ["gamma", "delta"]
    assert queues(page=1)["page_size"] == 100


def test_name_filters_a_page(queues):
    def found(**query):
        page = queues(page=1, **query)
        assert (page["total_count"], page["filtered_count"]) == (5, len(page["items"]))
        return names(page["items"])

    assert found(name="ETA") == ["Beta"]
    assert found(name="a.") == ["alpha.2"]
    assert found(name="^(b|D).*a$", use_regex=True) == ["Beta", "delta"]
    assert found(name="", use_regex=True, pagination=False) == NAMES
    assert found(name="nothing") == []
    assert names(queues(name="alpha")) == NAMES


@pytest.mark.parametrize("query, error", [
    ({"page": 0}, "invalid_pagination_parameters"),
    ({"page": 1, "page_size": 501}, "invalid_pagination_parameters"),
    ({"page": "x"}, "bad_request"),
    ({"page": 9, "page_size": 2}, "page_out_of_range"),
    ({"page": 1, "name": "(", "use_regex": True}, "bad_request"),
])
def test_bad_query_is_refused(api, vhost, queues, query, error):
    reply = api.request("GET", path("queues", vhost, **query))
    assert (reply.status, reply.json["error"]) == (400, error)


@pytest.mark.warren_only(reason="RabbitMQ takes reaching its limit for no match")
@pytest.mark.parametrize("pattern", ["^(a+)+$", "^x(.*)*(.*)*y$"])
def test_pathological_filter_is_refused(api, vhost, pattern):
    import_queues(api, vhost, {"x" + "-" * 200 + "y!": {}})
    reply = api.request("GET", path("queues", vhost, page=1, name=pattern, use_regex=True))
    assert reply.status == 400 and reply.reason.startswith("name: ")


def test_columns_narrow_lists_and_objects(api, vhost, queues):
    assert queues(columns="name,durable,nothing")[0] == {"name": "Beta", "durable": False}
    assert api.get("queues", vhost, "Beta", columns="vhost") == {"vhost": vhost}
    assert api.get("vhosts", vhost, "permissions", columns="read") == [{"read": ".*"}]


@pytest.mark.warren_only(reason="RabbitMQ narrows only some nested objects")
def test_columns_reach_into_objects(queues):
    assert queues(columns="arguments.x-max-length")[-1] == {"arguments": {"x-max-length": 1}}
    assert len(queues(columns="arguments.x-max-length,arguments")[-1]["arguments"]) == 2


def test_last_slash_is_ignored(api, vhost, queues):
    assert api.request("GET", path("queues", vhost) + "/?page=1").json["total_count"] == 5


@pytest.mark.parametrize("tags, sees_vhost, sees_contents", [
    ("management", False, False), ("policymaker", False, False), ("monitoring", True, False),
    ("administrator", True, True),
])
def test_lists_hold_only_what_the_caller_may_see(api, make_vhost, make_user, tags, sees_vhost,
                                                 sees_contents):
    own, other = make_vhost(), make_vhost()
    for vhost in own, other:
        api.put("queues", vhost, "q", durable=True)
        api.put("vhost-limits", vhost, "max-queues", value=9)
        for kind in "policies", "operator-policies":
            api.put(kind, vhost, "p", pattern="x", definition={"max-length": 1})
    caller = make_user(tags, own).api

    def seen(*where, column="vhost"):
        return {row[column] for row in caller.get(*where)} & {own, other}

    assert seen("vhosts", column="name") == seen("vhost-limits") == (
        {own, other} if sees_vhost else {own})
    lists = [["queues"], ["queues", "detailed"], ["exchanges"], ["bindings"], ["policies"],
             ["operator-policies"]]
    if tags in ("policymaker", "administrator"):
        lists += [["parameters"], ["parameters", "vhost-limits"]]
    for where in lists:
        assert seen(*where) == ({own, other} if sees_contents else {own}), where
    if not sees_contents:
        assert caller.get("queues", page=1)["total_count"] == 1


@pytest.mark.warren_only(reason="RabbitMQ is slow to make thousands of queues")
def test_pages_of_a_long_list_agree_with_the_whole(api, vhost):
    ranks = {f"q{number}": random.Random(number).randrange(-300, 300) / 2 for number in range(3000)}
    import_queues(api, vhost, {name: {"rank": rank} for name, rank in ranks.items()})
    expected = sorted(ranks, key=lambda name: (ranks[name], name))
    query = {"sort": "arguments.rank", "columns": "name"}
    assert names(api.get("queues", vhost, **query)) == expected
    for page in 1, 17, 43:
        assert names(api.get("queues", vhost, page=page, page_size=70, sort_reverse=True,
                             **query)["items"]) == expected[::-1][(page - 1) * 70:page * 70]


@pytest.mark.warren_only(reason="RabbitMQ builds the whole answer first")
@pytest.mark.parametrize("what", ["queues", "definitions"])
def test_slow_reader_holds_nothing_up_and_misses_only_what_was_deleted(api, vhost, what):
    count = 500
    import_queues(api, vhost, {f"q{number}": {"padding": "x" * 40000} for number in range(count)})
    slow = http.client.HTTPConnection(urlsplit(api.url).netloc)
    slow.connect()
    slow.sock.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 65536)
    slow.request("GET", path(what, vhost), headers={"Authorization": api.authorization})
    response = slow.getresponse()

    api.delete("vhosts", vhost)
    answer = json.load(response)
    slow.close()
    assert 0 < len(answer if what == "queues" else answer["queues"]) < count
