#include "broker/node/foreign_settings.h"

#include <stdbool.h>

/* Its keys are each of its prefixes followed by each of its names. Lists are split at spaces. */
struct family {
    enum foreign_effect effect;
    const char *prefixes, *names, *reason;
    const char *harmless_values; /* these ask for what warren does anyway */
};

#define TLS "ssl_options. management.ssl. management.listener.ssl_opts."
#define OUTPUTS "log.console. log.file. log.exchange."
#define OTHER_CATEGORIES "log.mirroring. log.queue. log.federation. log.upgrade. log.ra."
#define FORMATION "nodes find each other by cluster_formation.etcd.endpoints or join_cluster"
#define INTERNAL "internal rabbit_auth_backend_internal"

/* The first that has the key decides. */
static const struct family families[] = {
    {FOREIGN_UNSAFE, "auth_backends. http_dispatch.auth_backends.", "*",
     "warren has only its internal users", INTERNAL},
    {FOREIGN_UNSAFE, "auth_ldap. auth_oauth2. auth_http. auth_cache.", "*",
     "warren has only its internal users", NULL},
    {FOREIGN_UNSAFE, "management.",
     "disable_basic_auth oauth_enabled oauth_disable_basic_auth enable_uaa",
     "the API takes only passwords", "false"},
    {FOREIGN_UNSAFE, "management.", "oauth_* uaa_*", "the API takes only passwords", NULL},
    {FOREIGN_UNSAFE, "management.",
     "restrictions.operator_policy_changes.disabled "
     "restrictions.quorum_queue_replica_operations.disabled",
     "administrators can always change operator policies and replicas", "false"},
    {FOREIGN_UNSAFE, "management.", "headers.content_type_options", "it is always nosniff",
     "nosniff"},
    {FOREIGN_UNSAFE, "credential_validator.", "validation_backend min_length regexp",
     "warren does not check new passwords", "rabbit_credential_validator_accept_everything"},
    {FOREIGN_UNSAFE, "definitions.", "https.url tls.*",
     "warren loads definitions only from local files", NULL},
    {FOREIGN_UNSAFE, TLS, "crl_check crl_sources.*", "warren does not check revocation lists",
     "false"},
    {FOREIGN_UNSAFE, TLS, "cert cacerts.* key.* psk_identity",
     "use certfile, keyfile and cacertfile", NULL},
    {FOREIGN_UNSAFE, "trust_store.", "*", "warren trusts certificates only by their authority",
     NULL},
    {FOREIGN_UNSAFE, "prometheus.", "authentication.enabled",
     "the Prometheus port asks for no password", "false"},
    {FOREIGN_UNSAFE, "prometheus.", "ssl.*", "scrape /metrics on management.ssl.port instead",
     NULL},
    {FOREIGN_UNSAFE, "cluster_formation.etcd.", "username password ssl_options.*",
     "warren identifies itself to etcd by ssl_options.certfile, keyfile and cacertfile", NULL},

    {FOREIGN_LOST, "default_policies.operator.*.classic_queues.", "ha_mode ha_params ha_sync_mode",
     "durable queues have three replicas, unless a policy says otherwise", NULL},
    {FOREIGN_LOST, "",
     "cluster_queue_limit cluster_exchange_limit ranch_connection_max "
     "runtime_parameters.limits.*",
     "this limit is not enforced", "infinity"},
    {FOREIGN_LOST, "",
     "queue_types.classic.enabled queue_types.quorum.enabled "
     "exchange_types.local_random.enabled deprecated_features.permit.*",
     "warren's features cannot be switched off", "true"},
    {FOREIGN_LOST, "quorum_queue.", "property_equivalence.relaxed_checks_on_redeclaration",
     "a redeclaration must name the same queue type", "false"},
    {FOREIGN_LOST, "", "message_interceptors.*", "warren adds nothing to messages", NULL},
    {FOREIGN_LOST, "", "prevent_startup_if_node_was_reset",
     "the node starts on an empty data directory too", "false"},
    {FOREIGN_LOST, "cluster_formation.", "peer_discovery_backend", FORMATION,
     "etcd rabbit_peer_discovery_etcd"},
    {FOREIGN_LOST, "cluster_formation.", "*", FORMATION, NULL},
    {FOREIGN_LOST, "", "log.syslog", "log to the console, a file or journald", "false"},
    {FOREIGN_LOST, "", "management.http_log_dir", "warren keeps no log of HTTP requests", NULL},
    {FOREIGN_LOST, "", "ssl_options management.listener.ssl_opts management.cors.allow_origins",
     "the key needs a dot and a name after it", "none"},
    {FOREIGN_LOST, "", "prometheus.path", "metrics are at /metrics", "/metrics"},
    {FOREIGN_LOST, "", "event_exchange.vhost", "events go to the default vhost", NULL},

    {FOREIGN_NONE, "",
     "mqtt.* stomp.* web_mqtt.* web_stomp.* stream.* amqp1_0.* "
     "session_max_per_connection link_max_per_session queue_types.stream.enabled "
     "event_exchange.protocol",
     "warren speaks only AMQP 0-9-1", NULL},
    {FOREIGN_NONE, "", "anonymous_login_user anonymous_login_pass", "nobody can log in anonymously",
     NULL},
    {FOREIGN_NONE, "",
     "cluster_keepalive_interval cluster_tags.* node_tags.* net_ticktime mirroring_sync_batch_size "
     "mirroring_sync_max_throughput aws.prefer_imdsv2",
     "warren's cluster works without it", NULL},
    {FOREIGN_NONE, "",
     "erlang.K hipe_compile background_gc_enabled background_gc_target_interval "
     "socket_writer.gc_threshold default_worker_pool_size delegate_count num_acceptors.tcp "
     "num_acceptors.ssl sysmon_handler.* vhost_restart_strategy credentials_obfuscation.* "
     "management.delegate_count log.summarize_process_state log.error_logger_format_depth",
     "it tunes Erlang", NULL},
    {FOREIGN_NONE, "",
     "default_policies.operator.*.classic_queues.queue_version "
     "default_policies.operator.*.max_in_memory_* "
     "raft.* quorum_queue.* classic_queue.default_version metadata_store.khepri.* "
     "queue_index_embed_msgs_below message_store_shutdown_timeout "
     "mnesia_table_loading_retry_timeout mnesia_table_loading_retry_limit",
     "it tunes RabbitMQ's storage", NULL},
    {FOREIGN_NONE, "",
     "vm_memory_high_watermark_paging_ratio vm_memory_calculation_strategy "
     "memory_monitor_interval",
     "warren watches resident memory, and pages by queue_memory_limit", NULL},
    {FOREIGN_NONE, "",
     "tcp_listen_options initial_frame_max "
     "prometheus.tcp.listener management.ssl.backlog",
     "warren sets up its own sockets", NULL},
    {FOREIGN_NONE, "tcp_listen_options.",
     "backlog nodelay keepalive buffer recbuf sndbuf delay_send dontroute exit_on_close fd port "
     "priority tos linger.on linger.timeout send_timeout send_timeout_close high_watermark "
     "low_watermark high_msgq_watermark low_msgq_watermark",
     "warren sets up its own sockets", NULL},
    {FOREIGN_NONE, "management.tcp. management.ssl. management.listener.server. prometheus.tcp.",
     "compress idle_timeout inactivity_timeout request_timeout shutdown_timeout max_keepalive",
     "it tunes RabbitMQ's web server", NULL},
    {FOREIGN_NONE, "", "reverse_dns_lookups", "clients are named by address", NULL},
    {FOREIGN_NONE, "", "product.name product.version motd_file",
     "server_properties.product and .version are what clients see", NULL},
    {FOREIGN_NONE, "", "definitions.hashing.algorithm", "files are compared by SHA-256", NULL},
    {FOREIGN_NONE, "",
     "collect_statistics management.rates_mode management.disable_stats "
     "management.enable_queue_totals management.sample_retention_policies.* "
     "management.db_cache_multiplier management_agent.disable_metrics_collector "
     "management_agent.filter_aggregated_queue_metrics_pattern "
     "prometheus.filter_aggregated_queue_metrics_pattern",
     "warren always counts the same things", NULL},
    {FOREIGN_NONE, "management.", "require_auth_for_api_reference",
     "the list of routes always needs a login", NULL},
    {FOREIGN_NONE, "", "federation.* shovel.*", "links are set by runtime parameters only", NULL},
    {FOREIGN_NONE, "", "tracing.*", "warren lacks that plugin", NULL},
    {FOREIGN_NONE, "", "ssl_allow_poodle_attack", "TLS before 1.2 is never spoken", NULL},
    {FOREIGN_NONE, TLS, "reuse_sessions", "TLS sessions are never resumed", NULL},
    {FOREIGN_NONE, TLS, "dh dhfile", "OpenSSL picks a standard group as strong as the key", NULL},
    {FOREIGN_NONE, TLS, "bypass_pem_cache", "changed certificates are always reloaded", NULL},
    {FOREIGN_NONE, TLS, "log_level log_alert", "a failed handshake is always logged", NULL},
    {FOREIGN_NONE, "log.", "console.use_colors console.color_esc_seqs.* journald.fields",
     "warren's lines have one layout", NULL},
    {FOREIGN_NONE, OUTPUTS, "formatter.*", "warren's lines have one layout", NULL},
    {FOREIGN_NONE, "log.", "file.rotation.compress", "older log files are not compressed", NULL},
    {FOREIGN_NONE, "log.", "syslog.*", "warren does not speak syslog", NULL},
    {FOREIGN_NONE, OTHER_CATEGORIES, "level",
     "only connections and channels have levels of their own", NULL},
    {FOREIGN_NONE, "log.default. log.connection. log.channel. " OTHER_CATEGORIES, "file rotation.*",
     "there is one log file, which log.file.* configures", NULL},
};

static void add_patterns(GPtrArray *patterns, const struct family *family)
{
    g_auto(GStrv) prefixes = g_strsplit(family->prefixes, " ", 0);
    g_auto(GStrv) names = g_strsplit(family->names, " ", 0);
    for (size_t i = 0; i < MAX(g_strv_length(prefixes), 1); i++) {
        for (char **name = names; *name; name++)
            g_ptr_array_add(patterns, g_strconcat(prefixes[i] ?: "", *name, NULL));
    }
}

static gboolean matches(gconstpointer pattern, gconstpointer key)
{
    return g_pattern_match_simple(pattern, key);
}

struct foreign_verdict foreign_setting_judge(const char *key, const char *value)
{
    for (const struct family *family = families; family < families + G_N_ELEMENTS(families);
         family++) {
        g_autoptr(GPtrArray) patterns = g_ptr_array_new_with_free_func(g_free);
        add_patterns(patterns, family);
        if (!g_ptr_array_find_with_equal_func(patterns, key, matches, NULL))
            continue;
        g_auto(GStrv) harmless = g_strsplit(family->harmless_values ?: "", " ", 0);
        if (g_strv_contains((const char *const *)harmless, value))
            return (struct foreign_verdict){FOREIGN_NONE, "warren works that way anyway"};
        return (struct foreign_verdict){family->effect, family->reason};
    }
    return (struct foreign_verdict){0};
}

void foreign_settings_list(GPtrArray *patterns)
{
    for (size_t i = 0; i < G_N_ELEMENTS(families); i++)
        add_patterns(patterns, &families[i]);
}
