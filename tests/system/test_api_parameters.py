"""The HTTP API's routes for policies, parameters, the cluster's name and feature flags."""

import pytest

from support.api import path

POLICY = {"pattern": "^a", "definition": {"max-length": 5}, "priority": 2, "apply-to": "queues"}


@pytest.mark.parametrize("kind", ["policies", "operator-policies"])
def test_policy_is_set_listed_and_cleared(api, vhost, name, kind):
    assert api.status("PUT", kind, vhost, "p", pattern="", definition={"expires": 9000}) == 201
    assert api.get(kind, vhost, "p") == {"vhost": vhost, "name": "p", "pattern": "", "priority": 0,
                                         "apply-to": "all", "definition": {"expires": 9000}}
    assert api.status("PUT", kind, vhost, "p", **POLICY) == 204
    api.put(kind, vhost, "q", body={**POLICY, "priority": 1})
    assert [policy["name"] for policy in api.get(kind, vhost)] == ["q", "p"]
    assert {"vhost": vhost, "name": "p", **POLICY} in api.get(kind)

    assert api.status("DELETE", kind, vhost, "p") == 204
    assert api.status("DELETE", kind, vhost, "p") == 404
    assert api.status("GET", kind, name) == 404
    reply = api.request("PUT", path(kind, name, "p"), POLICY)
    assert (reply.status, reply.json) == (404, {"error": "not_found", "reason": "vhost_not_found"})


@pytest.mark.parametrize("change, words", [
    ({"definition": {"nonsense": 1}}, "not recognised policy settings"),
    ({"definition": {}}, "no policy provided"),
    ({"pattern": "("}, "should be regular expression"),
    ({"apply-to": "all things"}, "apply-to"),
    ({"priority": "high"}, "priority should be a number"),
])
def test_bad_policy_is_refused_with_the_reason(api, vhost, change, words):
    reply = api.request("PUT", path("policies", vhost, "p"), {**POLICY, **change})
    assert reply.status == 400 and words in reply.reason
    assert api.get("policies", vhost) == []


def test_queue_and_exchange_name_their_policies(api, vhost):
    api.put("policies", vhost, "p", pattern="^a", definition={"max-length": 5, "expires": 90000})
    api.put("operator-policies", vhost, "o", body={**POLICY, "definition": {"max-length": 3}})
    api.put("queues", vhost, "a", durable=True)
    api.put("exchanges", vhost, "a", type="direct")
    queue = api.get("queues", vhost, "a", disable_stats=True)
    assert (queue["policy"], queue["operator_policy"]) == ("p", "o")
    assert queue["effective_policy_definition"] == {"max-length": 3, "expires": 90000}
    assert api.get("exchanges", vhost, "a")["policy"] == "p"


def test_limits_and_policies_are_parameters_too(api, vhost):
    limits = {"vhost": vhost, "component": "vhost-limits", "name": "limits",
              "value": {"max-queues": 7}}
    assert api.status("PUT", "parameters", "vhost-limits", vhost, "limits", **limits) == 201
    assert api.get("parameters", "vhost-limits", vhost, "limits") == limits
    assert api.get("parameters", "vhost-limits", vhost) == [limits]
    assert limits in api.get("parameters", "vhost-limits")
    assert api.get("vhost-limits", vhost)[0]["value"] == {"max-queues": 7}

    api.put("policies", vhost, "p", body=POLICY)
    api.put("parameters", "operator_policy", vhost, "o", value=POLICY)
    assert api.get("operator-policies", vhost, "o")["definition"] == POLICY["definition"]
    assert api.get("parameters", "operator_policy", vhost, "o")["value"] == POLICY
    assert [row["name"] for row in api.get("parameters", "policy", vhost)] == ["p"]
    assert [row["component"] for row in api.get("parameters") if row["vhost"] == vhost] == [
        "vhost-limits", "operator_policy"]

    assert api.status("DELETE", "parameters", "vhost-limits", vhost, "limits") == 204
    assert api.get("vhost-limits", vhost) == []


def test_parameter_of_an_unknown_component_is_refused(api, vhost):
    reply = api.request("PUT", path("parameters", "nothing", vhost, "p"), {"value": {}})
    assert reply.status == 400 and "component nothing not found" in reply.reason
    assert api.get("parameters", "nothing") == []


@pytest.mark.warren_only(reason="RabbitMQ 4.2.5 lets a policymaker do this")
def test_policymaker_cannot_lift_limits_or_operator_policies_as_parameters(api, vhost, make_user):
    api.put("vhost-limits", vhost, "max-queues", value=1)
    api.put("operator-policies", vhost, "o", body=POLICY)
    maker = make_user("policymaker", vhost).api
    for where, value in ((("vhost-limits", vhost, "limits"), {"max-queues": 9}),
                         (("operator_policy", vhost, "o"), POLICY)):
        assert maker.status("PUT", "parameters", *where, value=value) == 401
        assert maker.status("DELETE", "parameters", *where) == 401
        assert maker.status("GET", "parameters", *where) == 200


@pytest.mark.parametrize("value", [{"a": [1, 0.1, "é\n", True]}, "text", 5, [1, 2]])
def test_global_parameter_holds_any_json(api, name, value):
    assert api.status("PUT", "global-parameters", name, value=0) == 201
    assert api.status("PUT", "global-parameters", name, value=value) == 204
    assert api.get("global-parameters", name) == {"name": name, "value": value}
    assert {"name": name, "value": value} in api.get("global-parameters")
    assert api.status("DELETE", "global-parameters", name) == 204
    assert api.status("GET", "global-parameters", name) == 404


def test_cluster_is_renamed(start_broker, open_api, dial):
    broker = start_broker()
    api = open_api(broker)
    assert api.status("PUT", "cluster-name", name="east") == 204
    assert api.get("cluster-name") == {"name": "east"}
    assert api.get("global-parameters", "cluster_name")["value"] == "east"
    assert dial(broker.endpoint).start().server_properties["cluster_name"] == "east"
    assert api.status("PUT", "cluster-name") == 400


def test_flags_that_tools_ask_for_are_enabled(api):
    states = {flag["name"]: flag["state"] for flag in api.get("feature-flags")}
    for flag in "stream_queue", "quorum_queue", "maintenance_mode_status":
        assert states[flag] == "enabled"
        assert api.status("PUT", "feature-flags", flag, "enable") == 204
    assert api.status("PUT", "feature-flags", "no_such_flag", "enable") == 400


def test_deprecated_features_that_old_clients_use_are_permitted(api):
    states = {feature["name"]: feature["state"] for feature in api.get("deprecated-features")}
    assert states["global_qos"] == states["transient_nonexcl_queues"] == "permitted"
