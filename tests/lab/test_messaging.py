"""The messaging tests of tests/system, run on the client host through the VIP."""

from lab_driver import NODES
from support.brokers import REPOSITORY


def test_messaging_tests_pass_with_clients_on_every_node(lab):
    client_address, _ = lab.hosts()["client"]

    def connections():
        return [lab.log(node, "warren-server").count(f"{client_address}:") for node in NODES]

    before = connections()
    result = lab.attempt("exec", "client", "env", "-u", "PYTEST_ADDOPTS", "sh", "-c",
                         'exec "$@" --url="$AMQP_URL"', "sh", "/usr/bin/python3", "-B", "-m",
                         "pytest", REPOSITORY / "tests" / "system", "-m", "messaging", "-n", "4")
    assert result.returncode == 0, result.stdout[-20_000:] + result.stderr
    assert all(now - earlier > 100 for now, earlier in zip(connections(), before))
