"""Health checks: 200 when all is well, and 503 with the cause."""

import pytest

from support.api import path
from support.certificates import Authority
from support.monitoring import wait_for
from support.tls import TlsNode

PUBLIC = ["is-in-service", "ready-to-serve-clients", "below-node-connection-limit",
          "reached-target-cluster-size"]
PRIVATE = ["alarms", "local-alarms", "virtual-hosts", "node-is-quorum-critical",
           "metadata-store/initialized", "metadata-store/initialized/with-data",
           "certificate-expiration/1/years", "protocol-listener/amqp091,HTTP"]


def check(api, name):
    return api.request("GET", f"/api/health/checks/{name}")


def failure(api, name):
    reply = check(api, name)
    assert (reply.status, reply.json["status"]) == (503, "failed")
    return reply.json


@pytest.mark.parametrize("name", PUBLIC + PRIVATE)
def test_healthy_node_passes(api, open_api, name):
    reply = check(api, name)
    assert (reply.status, reply.json["status"]) == (200, "ok")
    assert check(open_api(user=None), name).status == (200 if name in PUBLIC else 401)


def test_older_check_passes(api):
    assert api.get("healthchecks", "node") == {"status": "ok"}
    assert api.get("healthchecks", "node", api.get("overview")["node"]) == {"status": "ok"}


def test_listeners_are_found_by_port_and_protocol(api, endpoint):
    assert check(api, f"port-listener/{endpoint.port}").json == {
        "status": "ok", "port": endpoint.port}
    no_port = failure(api, "port-listener/1")
    assert (no_port["reason"], no_port["missing"]) == ("No active listener", 1)
    assert endpoint.port in no_port["ports"]
    no_protocol = failure(api, "protocol-listener/amqp,amqps")
    assert no_protocol["missing"] == ["amqp/ssl"] and "amqp" in no_protocol["protocols"]


@pytest.mark.parametrize("name, reason", [
    ("port-listener/x", "Invalid port"),
    ("certificate-expiration/x/days", "Invalid expiration value."),
    ("certificate-expiration/1/hours",
     "Time unit not recognised. Supported units: days, weeks, months, years."),
])
def test_bad_argument_is_refused(api, name, reason):
    reply = check(api, name)
    assert (reply.status, reply.reason) == (400, reason)


def test_troubled_node_fails(make_broker, open_api, dial, connect, tmp_path):
    config = {"vm_memory_high_watermark.absolute": 100_000, "connection_max": 1}
    node = TlsNode(make_broker(), Authority(tmp_path), config, dial)
    node.broker.start()
    api = open_api(node.broker)
    name = api.get("overview")["node"]

    for alarms in ("alarms", "local-alarms"):
        wait_for(api, "health", "checks", alarms,
                 expected={"alarms": [{"node": name, "resource": "memory"}]})
        assert failure(api, alarms)["reason"].startswith("There are alarms in effect")
    wait_for(api, "nodes", name, expected={"mem_alarm": True, "disk_free_alarm": False})

    assert check(api, "certificate-expiration/1/days").status == 200
    [expiring] = failure(api, "certificate-expiration/1/weeks")["expired"]
    assert (expiring["protocol"], expiring["port"]) == ("amqp/ssl", node.port)
    assert expiring["certfile"] == str(node.identity.certfile)
    assert len(expiring["certfile_expires_on"]) == len(expiring["cacertfile_expires_on"]) == 1

    assert check(api, "ready-to-serve-clients").status == 200
    connect(node.broker.endpoint)
    for limited in ("below-node-connection-limit", "ready-to-serve-clients"):
        assert failure(api, limited)["reason"] == "node connection limit is reached"
    assert api.request("GET", path("health", "checks", "is-in-service")).status == 200


@pytest.mark.warren_only(reason="warren's own routes")
def test_drained_node_is_out_of_service(start_broker, open_api):
    api = open_api(start_broker())
    api.post("node", "suspend-listeners")
    assert failure(api, "ready-to-serve-clients")["reason"] == "no active listeners for AMQP/AMQPS"
    assert check(api, "is-in-service").status == 200
    api.post("node", "drain")
    for name in ("is-in-service", "ready-to-serve-clients", "protocol-listener/amqp"):
        failure(api, name)
    assert api.get("nodes")[0]["being_drained"]
