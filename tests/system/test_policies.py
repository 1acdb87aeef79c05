"""Policies and operator policies, by what they do to live queues and exchanges."""

import re

import pytest

from support.api import path
from support.brokers import REPOSITORY
from support.client import channel_error, dead_letters_to, deaths
from support.waiting import Stopwatch, in_time, outlast, wait_until

OPERATOR = "operator-policies"
SOON_MS = 100
NEVER_MS = 3_600_000


def definition(**keys):
    """A definition in which max_length=1 stands for max-length."""
    return {key.replace("_", "-"): value for key, value in keys.items()}


class Policies:
    """The policies of one vhost."""

    def __init__(self, api, vhost, broker_name):
        self.api, self.vhost = api, vhost
        self._lags = broker_name == "rabbitmq"

    def put(self, name="p", pattern="^q$", kind="policies", priority=0, apply_to="all", **keys):
        self.api.put(kind, self.vhost, name, body={
            "pattern": pattern, "priority": priority, "apply-to": apply_to,
            "definition": definition(**keys)})
        self._settle()

    def clear(self, name="p", kind="policies"):
        self.api.delete(kind, self.vhost, name)
        self._settle()

    def _settle(self):
        """RabbitMQ answers before its queues have heard; warren must not."""
        if self._lags:
            outlast(100)


@pytest.fixture
def policies(api, vhost, pytestconfig):
    return Policies(api, vhost, pytestconfig.getoption("broker"))


@pytest.fixture
def channel(connect_to, vhost):
    return connect_to(vhost).channel()


@pytest.fixture
def queue(channel, queue_type):
    return channel.declare_durable("q", queue_type=queue_type)


@pytest.fixture
def dead(channel):
    return channel.declare_durable("dead")


def capacity(channel, queue="q"):
    """How many of nine one-byte messages the queue keeps."""
    channel.publish_confirmed(queue, "123456789")
    return len(channel.drain(queue))


class TestMatching:
    @pytest.mark.parametrize("pattern, matching, other", [
        ("b", "abc", "aBc"), (r"^a\.\d+$", "a.12", "ax12"), (r"^(?!amq\.|z)", "a", "z"),
        ("^é", "état", "etat"),
    ])
    def test_pattern_is_searched_for_in_old_and_new_queues(
        self, channel, policies, pattern, matching, other
    ):
        for name in [matching, other]:
            channel.declare_queue(name)
        policies.put(pattern=pattern, max_length=2)
        for _ in range(2):
            assert (capacity(channel, matching), capacity(channel, other)) == (2, 9)
            for name in [matching, other]:
                channel.call("queue.delete", queue=name)
                channel.declare_durable(name)

    def test_empty_pattern_matches_all_of_its_vhost_only(
        self, channel, policies, connect_to, make_vhost
    ):
        policies.put(pattern="", max_length=2)
        assert capacity(channel, channel.declare_queue(exclusive=True)) == 2
        other = connect_to(make_vhost()).channel()
        assert capacity(other, other.declare_queue("q")) == 9

    def test_only_the_highest_priority_applies(self, channel, policies):
        channel.declare_queue("q")
        policies.put("low", priority=-1, max_length_bytes=1)
        policies.put("high", priority=10, max_length=3)
        policies.put("middle", priority=9, max_length=2)
        assert capacity(channel) == 3
        policies.put("high", priority=10, pattern="elsewhere", max_length=3)
        assert capacity(channel) == 2
        policies.clear("middle")
        assert capacity(channel) == 1
        policies.clear("low")
        assert capacity(channel) == 9

    @pytest.mark.parametrize("apply_to, reached", [
        ("all", {"classic", "quorum", "exchange"}), ("queues", {"classic", "quorum"}),
        ("classic_queues", {"classic"}), ("quorum_queues", {"quorum"}),
        ("exchanges", {"exchange"}), ("streams", set()),
    ])
    def test_apply_to(self, channel, dead, policies, apply_to, reached):
        channel.bind(dead, "amq.fanout")
        channel.declare_exchange("exchange")
        types = [channel.declare_durable(name, queue_type=name) for name in ["classic", "quorum"]]
        policies.put(pattern="classic|quorum|exchange", apply_to=apply_to, max_length=2,
                     alternate_exchange="amq.fanout")
        assert {name for name in types if capacity(channel, name) == 2} == reached - {"exchange"}
        assert channel.is_routable("", exchange="exchange") == ("exchange" in reached)

    @pytest.mark.parametrize("queue_type, key", [
        ("classic", {"delivery_limit": 5}), ("classic", {"dead_letter_strategy": "at-most-once"}),
        ("classic", {"max_age": "1h"}), ("quorum", {"queue_mode": "lazy"}),
    ])
    def test_policy_with_a_key_for_another_type_is_passed_over(self, channel, queue, policies, key):
        policies.put("low", max_length=2)
        policies.put("high", priority=1, max_length=3, **key)
        assert capacity(channel) == 2

    def test_policy_does_not_change_what_a_redeclaration_must_say(self, channel, policies):
        channel.declare_durable("q")
        policies.put(max_length=2)
        channel.declare_durable("q")
        with channel_error("queue.declare", 406):
            channel.declare_durable("q", max_length=2)

    @pytest.mark.warren_only(reason="RabbitMQ gives a match all the time it wants")
    def test_pattern_that_backtracks_is_refused_or_matches_nothing(self, channel, policies):
        names = [channel.declare_queue("x-" + "a" * 200 + f"!{number}") for number in range(50)]
        stopwatch = Stopwatch()
        policies.put("low", pattern="", max_length=2)
        assert policies.api.status("PUT", "policies", policies.vhost, "high", pattern="^(a|a?)+$",
                                   definition={"max-length": 3}) == 400
        policies.put("high", pattern="^x-(a|a?)+$|!", priority=1, max_length=3)
        assert capacity(channel, names[-1]) == 2
        assert stopwatch.elapsed_ms < 5000

    @pytest.mark.warren_only(reason="RabbitMQ takes too long to declare so many queues")
    def test_answer_waits_for_the_last_of_many_queues(self, channel, policies):
        names = [f"q{number}" for number in range(3000)]
        for name in names:
            channel.send("queue.declare", queue=name, nowait=True)
        channel.sync()
        policies.put(pattern="^q", max_length=2)
        assert {capacity(channel, name) for name in names[::-300]} == {2}


class TestKeys:
    @pytest.mark.parametrize("key", ["max_length", "max_length_bytes"])
    def test_length_limit_drops_the_excess_at_once(self, channel, queue, dead, policies, key):
        policies.put(**dead_letters_to(dead))
        channel.publish_confirmed(queue, "abcde")
        policies.put(**{key: 2}, **dead_letters_to(dead))
        first = channel.take(dead, no_ack=True)
        assert (first.body, deaths(first)) == (b"a", [(queue, "maxlen", 1)])
        assert channel.collect(dead, 2) == ["b", "c"]
        policies.clear()
        channel.publish_confirmed(queue, "f")
        assert channel.drain(queue) == ["d", "e", "f"]

    def test_overflow(self, channel, queue, policies):
        policies.put(max_length=9, overflow="reject-publish")
        channel.publish_confirmed(queue, "abcd")
        policies.put(max_length=2, overflow="reject-publish")
        assert channel.count(queue) == 4
        assert not channel.offer(queue, "xy")[-1]
        policies.put(max_length=2)
        channel.wait_for_count(queue, 2)
        assert channel.offer(queue, "ef") == [True, True]
        assert channel.drain(queue) == ["e", "f"]

    def test_clearing_lets_a_full_queue_accept_again(self, channel, queue, policies):
        policies.put(max_length=1, overflow="reject-publish")
        assert not channel.offer(queue, "abcd")[-1]
        policies.clear()
        assert channel.offer(queue, "e") == [True]

    def test_overflow_to_the_dead_letter_exchange(self, channel, dead, policies):
        channel.declare_durable("q")
        policies.put(max_length=1, overflow="reject-publish-dlx", **dead_letters_to(dead))
        assert channel.offer("q", "ab") == [True, False]
        assert channel.collect(dead, 1) == ["b"]

    def test_message_ttl(self, channel, queue, dead, policies):
        policies.put(message_ttl=SOON_MS, **dead_letters_to(dead))
        stopwatch = Stopwatch()
        channel.publish(queue, "a")
        assert deaths(channel.take(dead)) == [(queue, "expired", 1)]
        stopwatch.assert_reached(SOON_MS)
        policies.clear()
        channel.publish_confirmed(queue, "b")
        outlast(SOON_MS)
        assert channel.drain(queue) == ["b"]

    def test_new_message_ttl_spares_what_is_queued(self, channel, queue, policies):
        channel.publish_confirmed(queue, "a")
        policies.put(message_ttl=SOON_MS)
        outlast(SOON_MS)
        assert channel.drain(queue) == ["a"]

    def test_expires(self, api, vhost, channel, queue, policies):
        def set_and_clear(expires_ms):
            channel.declare_durable("spared")
            policies.put("brief", pattern="spared", expires=expires_ms)
            policies.clear("brief")
            return expires_ms

        policies.put(expires=in_time(set_and_clear, 500))
        wait_until(lambda: api.status("GET", "queues", vhost, queue) == 404, "the queue to expire")
        channel.inspect("spared")

    def test_dead_letter_target_is_the_one_in_force_at_death(self, channel, queue, dead, policies):
        channel.bind(dead, "amq.fanout")
        channel.publish_confirmed(queue, "abc")
        first, second, third = (channel.take(queue) for _ in range(3))
        policies.put(dead_letter_exchange="amq.fanout")
        channel.reject(first)
        assert channel.take(dead, no_ack=True).routing_key == queue
        policies.clear()
        channel.reject(second)
        channel.count(queue)
        policies.put(dead_letter_exchange="amq.fanout", dead_letter_routing_key="key")
        channel.reject(third)
        letter = channel.take(dead)
        assert (letter.body, letter.routing_key) == (b"c", "key")

    @pytest.mark.warren_only(reason="RabbitMQ retries only after three minutes")
    def test_dead_letter_strategy_keeps_letters_until_there_is_room(self, channel, dead, policies):
        channel.declare_durable("q", queue_type="quorum")
        policies.put(dead_letter_strategy="at-least-once", overflow="reject-publish",
                     **dead_letters_to(dead))
        policies.put("shut", pattern=dead, max_length=0, overflow="reject-publish")
        channel.publish_confirmed("q", "a")
        channel.reject(channel.take("q"))
        assert channel.count(dead) == 0
        policies.clear("shut")
        assert channel.collect(dead, 1) == ["a"]

    @pytest.mark.parametrize("argument, policy, operator, deliveries", [
        (None, 1, None, 2), (1, 3, None, 2), (-1, 2, None, 3), (2, -1, None, 3), (None, -1, 2, 3),
        (None, 3, 1, 2),
    ])
    def test_delivery_limit(self, channel, dead, policies, argument, policy, operator, deliveries):
        channel.declare_durable("q", queue_type="quorum",
                                **({} if argument is None else {"delivery_limit": argument}))
        channel.publish_confirmed("q", "a")
        policies.put(delivery_limit=policy, **dead_letters_to(dead))
        if operator is not None:
            policies.put(kind=OPERATOR, delivery_limit=operator)
        for _ in range(deliveries):
            channel.reject(channel.take("q"), requeue=True)
        assert deaths(channel.take(dead)) == [("q", "delivery_limit", 1)]

    def test_consumer_timeout_reaches_a_running_consumer(self, channel, queue, policies):
        channel.consume(queue)
        policies.put(consumer_timeout=SOON_MS)
        with channel_error(None, 406):
            channel.publish(queue)
            channel.receive("channel.close")

    def test_consumer_timeout_reaches_an_outstanding_delivery(self, channel, queue, policies):
        channel.consume(queue)
        channel.publish(queue)
        channel.deliveries(1)
        policies.put(consumer_timeout=SOON_MS)
        with channel_error(None, 406):
            channel.receive("channel.close")

    def test_cleared_consumer_timeout_spares_an_outstanding_delivery(self, channel, policies):
        def deliver_and_clear(timeout_ms):
            holder = channel.connection.channel()
            policies.put(consumer_timeout=timeout_ms)
            holder.consume("q", arguments={"x-priority": timeout_ms})  # above an earlier try's
            holder.publish("q", "a")
            holder.deliveries(1)
            policies.clear()
            return holder, timeout_ms

        channel.declare_durable("q")
        holder, timeout_ms = in_time(deliver_and_clear, 500)
        outlast(timeout_ms)
        holder.sync()

    def test_alternate_exchange(self, channel, dead, policies):
        channel.bind(dead, "amq.fanout")
        channel.declare_exchange("plain")
        channel.declare_exchange("own", arguments={"alternate-exchange": "nowhere"})

        def caught():
            return [name for name in ["plain", "own", "amq.direct"]
                    if channel.is_routable("", exchange=name)]

        assert caught() == []
        policies.put(pattern="plain|own|direct", alternate_exchange="amq.fanout")
        assert caught() == ["plain", "amq.direct"]
        policies.clear()
        assert caught() == []

    @pytest.mark.warren_only(reason="RabbitMQ feeds a consumer from one shard only")
    def test_shards_per_node(self, api, vhost, channel, policies):
        channel.declare_exchange("old", "x-modulus-hash", durable=True)
        policies.put(pattern="^(old|new)$", shards_per_node=2, routing_key="k")
        channel.declare_exchange("new", "x-modulus-hash", durable=True)
        wait_until(lambda: len(api.get("exchanges", vhost, "old", "bindings", "source")) == 2,
                   "the shards")
        assert len(api.get("queues", vhost)) == 4
        for name in ["old", "new"]:
            channel.publish_confirmed("k", "ab", exchange=name)
            assert channel.drain(name) == ["a", "b"]

    @pytest.mark.parametrize("queue_type, keys", [
        ("classic", {"queue_mode": "lazy", "queue_version": 2, "queue_leader_locator": "balanced"}),
        ("quorum", {"target_group_size": 3, "max_in_memory_length": 1, "max_in_memory_bytes": 1}),
    ])
    def test_keys_about_placement_leave_the_rest_in_force(self, channel, queue, policies, keys):
        policies.put(max_length=2, **keys)
        assert capacity(channel) == 2


class TestCombining:
    @pytest.mark.parametrize("key", ["max_length", "max_length_bytes"])
    def test_lowest_of_argument_policy_and_operator_policy_wins(
        self, channel, queue_type, policies, key
    ):
        channel.declare_durable("q", queue_type=queue_type, **{key: 4})
        for policy, operator, lowest in [(5, 6, 4), (3, 6, 3), (3, 2, 2)]:
            policies.put(**{key: policy})
            policies.put(kind=OPERATOR, **{key: operator})
            assert capacity(channel) == lowest
        policies.clear()
        assert capacity(channel) == 2
        policies.clear(kind=OPERATOR)
        assert capacity(channel) == 4

    @pytest.mark.parametrize("shortest", range(3))
    def test_shortest_message_ttl_wins(self, channel, dead, policies, shortest):
        argument, policy, operator = (SOON_MS if at == shortest else NEVER_MS for at in range(3))
        channel.declare_durable("q", message_ttl=argument)
        policies.put(message_ttl=policy, **dead_letters_to(dead))
        policies.put(kind=OPERATOR, message_ttl=operator)
        channel.publish("q", "a")
        assert channel.collect(dead, 1) == ["a"]

    def test_dead_letter_arguments_win_one_by_one(self, channel, dead, queue_type, policies):
        channel.bind(dead, "amq.fanout")
        channel.declare_durable("q", queue_type=queue_type, dead_letter_exchange="amq.fanout")
        policies.put(dead_letter_exchange="amq.direct", dead_letter_routing_key="key")
        channel.publish_confirmed("q", "a")
        channel.reject(channel.take("q"))
        letter = channel.take(dead)
        assert (letter.exchange, letter.routing_key) == ("amq.fanout", "key")

    @pytest.mark.parametrize("queue_type, accepts", [("classic", True), ("quorum", False)])
    def test_overflow_argument_wins_on_classic_queues_only(
        self, channel, policies, queue_type, accepts
    ):
        channel.declare_durable("q", queue_type=queue_type, max_length=1, overflow="drop-head")
        policies.put(overflow="reject-publish")
        assert channel.offer("q", "abcd")[-1] == accepts

    def test_operator_overflow_wins(self, channel, queue, policies):
        policies.put(max_length=1, overflow="drop-head")
        policies.put(kind=OPERATOR, overflow="reject-publish")
        assert not channel.offer(queue, "abcd")[-1]

    def test_queue_reports_what_applies(self, api, vhost, channel, policies):
        channel.declare_durable("q")
        policies.put("mine", max_length=5, message_ttl=1000)
        policies.put("cap", kind=OPERATOR, max_length=2, expires=NEVER_MS)

        def reported():
            queue = api.get("queues", vhost, "q")
            return [queue.get(key) for key in
                    ["policy", "operator_policy", "effective_policy_definition"]]

        expected = ["mine", "cap", definition(max_length=2, message_ttl=1000, expires=NEVER_MS)]
        wait_until(lambda: reported() == expected, "the queue to report its policies")


BAD_VALUES = [
    ("max-length", -1, "-1 is not a valid maximum length"),
    ("max-length", 1.5, "1.5 is not a valid maximum length"),
    ("max-length", "5", "is not a valid maximum length"),
    ("max-length-bytes", -1, "is not a valid maximum length in bytes"),
    ("message-ttl", -1, "is not a valid message TTL"),
    ("expires", 0, "is not a valid queue expiry"),
    ("overflow", "spill", "is not a valid overflow value"),
    ("dead-letter-exchange", 1, "is not a valid dead letter exchange name"),
    ("dead-letter-routing-key", True, "is not a valid dead letter routing key"),
    ("dead-letter-strategy", "twice", "is not a valid dead letter strategy"),
    ("delivery-limit", "1", "is not a valid delivery limit"),
    ("consumer-timeout", -1, "is not a valid consumer timeout"),
    ("alternate-exchange", 1, "is not a valid alternate exchange name"),
    ("queue-mode", "eager", "is not a valid queue-mode value"),
    ("queue-version", 3, "is not a valid queue-version value"),
    ("queue-leader-locator", "far", "is not a valid queue leader locator value"),
    ("max-lenght", 1, "not recognised policy settings"),
]


@pytest.mark.parametrize("kind, members, words", [
    *(("policies", {"definition": {key: value}}, words) for key, value, words in BAD_VALUES),
    ("policies", {"definition": {}}, "no policy provided"),
    ("policies", {"pattern": "("}, "regular expression"),
    ("policies", {"apply-to": "topics"}, "apply-to 'topics' unrecognised"),
    ("policies", {"priority": "high"}, "priority"),
    (OPERATOR, {"definition": {"dead-letter-exchange": "x"}}, "not recognised policy settings"),
])
def test_bad_policy_is_refused_with_its_reason(api, name, kind, members, words):
    body = {"pattern": name, "definition": {"max-length": 1}, **members}
    reply = api.request("PUT", path(kind, "/", name), body)
    assert reply.status == 400
    assert words in reply.reason
    assert api.status("GET", kind, "/", name) == 404


def test_policies_survive_a_restart(node, open_api, how):
    policies = Policies(open_api(node.broker), "/", node.broker.name)
    channel = node.channel
    for name in ["limited", "capped", "cleared", "trimmed", "dead"]:
        channel.declare_durable(name)
    channel.bind("dead", "amq.fanout")
    channel.declare_exchange("x", durable=True)
    channel.publish_confirmed("trimmed", "abc")
    policies.put("limit", pattern="limited|capped", max_length=3)
    policies.put("cap", pattern="capped", kind=OPERATOR, max_length=2)
    policies.put("catch", pattern="^x$", alternate_exchange="amq.fanout")
    policies.put("passing", pattern="cleared|trimmed", max_length=1)
    policies.clear("passing")
    node.sync_journal()
    channel.connection.close()

    channel = node.restart(how)
    assert [capacity(channel, name) for name in ["limited", "capped", "cleared"]] == [3, 2, 9]
    assert channel.is_routable("", exchange="x")
    if node.broker.name == "warren":  # RabbitMQ may bring dropped messages back after SIGKILL
        assert channel.drain("trimmed") == ["c"]


def test_documented_keys_are_those_of_the_code():
    code = (REPOSITORY / "broker" / "catalog" / "policy.c").read_text()
    table = code.split("struct policy_key keys[] = {")[1].split("\n};")[0]
    kinds = {"CLASSIC": "Quorum", "QUORUM": "Classic", "QUEUES": "Streams", "": "Both"}
    rules = {"LOWER_WINS": "Lower wins", "HIGHER_WINS": "Higher wins", "OPERATOR_WINS": "Wins",
             "": "No"}

    def member(name, row):
        return "".join(re.findall(rf"\.{name} = (\w+)", row))

    coded = {key: (kinds[member("skipped_by", row)], rules[member("operator_rule", row)])
             for key, row in re.findall(r'\{"([\w-]+)"(.*?)\},', table, re.DOTALL)}
    page = (REPOSITORY / "docs" / "access.md").read_text().split("\n## Policies\n")[1]
    rows = [line.strip("| ").split(" | ") for line in page.splitlines() if line.startswith("| `")]
    # No queue passes over a policy because of a key for exchanges.
    documented = {key: (row[1].replace("Exchanges", "Both"), row[-1])
                  for row in rows for key in re.findall(r"`(.+?)`", row[0])}
    assert documented == coded
