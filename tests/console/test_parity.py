"""Each command of warrenctl has a place in the console, or a stated reason why it has none."""

import re
import subprocess

from support.brokers import REPOSITORY, Warren

PAGES = REPOSITORY / "broker" / "ui" / "src" / "pages"

# By page, and by the words on it: the commands whose work is done there.
PLACES = {
    "node": {
        "Details": "status listeners memory_breakdown log_location list is_enabled "
                   "check_port_listener",
        "Settings that it was given": "environment",
        "Alarm limits": "set_vm_memory_high_watermark set_disk_free_limit",
        "suspend-listeners": "suspend_listeners", "resume-listeners": "resume_listeners",
        "drain": "drain", "revive": "revive", "Forget": "forget_cluster_node",
        "Close connections": "close_all_connections"},
    "node-checks": {
        "It answers over AMQP": "ping", "It listens for AMQP": "check_protocol_listener",
        "It has no alarm": "check_local_alarms", "No node has an alarm": "check_alarms",
        "It is healthy": "node_health_check", "Its vhosts run": "check_virtual_hosts",
        "No certificate expires": "check_certificate_expiration",
        "Every durable queue": "check_if_node_is_quorum_critical await_online_quorum_plus_one",
        "Every mirrored classic queue": "check_if_node_is_mirror_sync_critical "
                                        "await_online_synchronized_mirror"},
    "node-log": {"The latest lines": "log_tail", "Log level": "set_log_level",
                 "rotate-logs": "rotate_logs"},
    "nodes": {
        "Members": "cluster_status check_running is_running alarms await_online_nodes",
        "Version": "version server_version", "Report": "report",
        "Feature flags": "list_feature_flags", "Rename cluster": "set_cluster_name",
        "Rebalance leaders": "rebalance post_upgrade",
        "Add replicas": "grow", "Remove replicas": "shrink"},
    "replicas": {"Replicas": "quorum_status", "Sync": "sync_queue",
                 "Stop syncing": "cancel_sync_queue", "Force a leader": "force_promote",
                 "Add a replica": "add_member", "Remove": "delete_member"},
    "queues": {"Queues": "list_queues", "Needing attention": "list_unresponsive_queues"},
    "queue": {"Purge": "purge_queue", "Delete": "delete_queue"},
    "exchanges": {"Exchanges": "list_exchanges"},
    "bindings": {"Bindings": "list_bindings"},
    "channels": {"Channels": "list_channels"},
    "consumers": {"Consumers": "list_consumers"},
    "connections": {"Connections": "list_connections", "Close this connection": "close_connection",
                    "Close all of this user's": "close_all_user_connections"},
    "vhosts": {
        "Vhosts": "list_vhosts", "New vhost": "add_vhost", "<Delete": "delete_vhost",
        "Edit vhost": "update_vhost_metadata set_vhost_tags",
        "Protected from deletion": "enable_vhost_protection_from_deletion "
                                   "disable_vhost_protection_from_deletion",
        "Trace": "trace_on", "Stop tracing": "trace_off"},
    "users": {"Users": "list_users", "New user": "add_user", "<Delete": "delete_user",
              "Change password": "change_password clear_password",
              "Change roles": "set_user_tags", "Test a password": "authenticate_user"},
    "permissions": {
        "Permissions": "list_permissions list_user_permissions set_permissions clear_permissions",
        "In every vhost": "set_permissions_globally",
        "Topic permissions": "list_topic_permissions list_user_topic_permissions "
                             "set_topic_permissions clear_topic_permissions"},
    "limits": {"Of vhosts": "list_vhost_limits set_vhost_limits clear_vhost_limits",
               "Of users": "list_user_limits set_user_limits clear_user_limits"},
    "policies": {
        "Policies": "list_policies set_policy clear_policy",
        "Operator policies": "list_operator_policies set_operator_policy clear_operator_policy"},
    "parameters": {
        "Parameters": "list_parameters set_parameter clear_parameter",
        "Global": "list_global_parameters set_global_parameter clear_global_parameter"},
    "shovels": {"Shovels": "shovel_status", "Restart": "restart_shovel",
                "<Delete": "delete_shovel"},
    "federation": {"Links": "federation_status", "Restart": "restart_federation_link"},
    "definitions": {"Download": "export_definitions", "Upload": "import_definitions",
                    "Hash a password": "hash_password"},
}


def excused():
    """The manual's table: the commands of each row, and the page that shows them."""
    manual = (REPOSITORY / "docs" / "console.md").read_text()
    rows = re.findall(r"^\| (`.*) \| (.+) \| .+ \|$", manual.split("## What needs warrenctl")[1],
                      re.MULTILINE)
    return [(re.findall(r"`(\w+)`", commands), page) for commands, page in rows]


def test_every_command_has_a_place_or_a_reason():
    commands = subprocess.check_output([Warren.program("warrenctl"), "autocomplete", ""], text=True)
    placed = [name for places in PLACES.values() for names in places.values()
              for name in names.split()]
    assert sorted(commands.split()) == sorted(
        placed + [name for names, _ in excused() for name in names])


def test_the_places_exist():
    assert [(page, words) for page, places in PLACES.items() for words in places
            if words not in (PAGES / f"{page}.tsx").read_text()] == []


def test_the_console_shows_the_commands_that_the_manual_says():
    source = (PAGES / "host-commands.tsx").read_text()
    assert [name for names, page in excused() if page != "Nowhere" for name in names
            if f'"{name}"' not in source] == []
