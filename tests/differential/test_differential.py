"""Random sequences of operations look the same on a lone node as on RabbitMQ, or on a cluster.

The seeds count up from WARREN_TEST_SEED, so a failure's own seed and --sequences=1 repeat it.
"""

import pytest

from comparison import Comparison, most_forgiven, without_order_of_requeued
from operations import Author
from support.brokers import RabbitMQ, Warren
from support.cluster import Cluster
from support.seeds import chosen_seed

LENGTH = 50
SETTINGS = {"journal.file_size": "1MiB"}


@pytest.mark.timeout(0)
def test_no_sequence_shows_a_difference(tmp_path, pytestconfig):
    against, count = pytestconfig.getoption("against"), pytestconfig.getoption("sequences")
    peer = RabbitMQ(tmp_path / "peer") if against == "rabbitmq" else Cluster(tmp_path, 3, SETTINGS)
    first_seed = chosen_seed()
    with Warren(tmp_path / "lone", SETTINGS) as lone, peer:
        comparison = Comparison({"warren": [lone.endpoint], against: [
            node.endpoint for node in (peer.nodes if against == "cluster" else [peer])]})
        for seed in range(first_seed, first_seed + count):
            difference = comparison.check(Author(seed).write(LENGTH))
            assert not difference, f"The comparison found, with seed {seed}:\n{difference}"
    print(f"{count:,} sequences, {comparison.steps:,} operations; "
          f"{comparison.cut_short} ended at a deliberate difference, "
          f"and {len(comparison.races)} at a difference that did not repeat")
    assert len(comparison.races) <= most_forgiven(count), (
        f"The comparison found too many differences that did not repeat, such as:\n"
        f"{comparison.races[0]}")


def test_only_the_order_of_requeued_messages_is_forgiven():
    def seen(*messages):
        return without_order_of_requeued({"client 0, c0": [
            ("basic.deliver", {"body": body, "headers": {"x-delivery-count": count}})
            for body, count in messages]})

    usual = seen(("a", 1), ("b", 2), ("c", 0), ("d", 0))
    assert usual == seen(("b", 2), ("a", 1), ("c", 0), ("d", 0))
    for wrong in ([("a", 1), ("a", 2), ("c", 0), ("d", 0)], [("a", 1), ("c", 0), ("d", 0)],
                  [("b", 1), ("a", 2), ("c", 0), ("d", 0)],
                  [("a", 1), ("c", 0), ("b", 2), ("d", 0)],
                  [("a", 1), ("b", 2), ("d", 0), ("c", 0)]):
        assert usual != seen(*wrong)
