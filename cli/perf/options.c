#include "cli/perf/options.h"

#include "cli/perf/stamp.h"
#include "lib/base/settings.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    MAX_NAME_BYTES = 240 /* leaves room for a number after it */
};
static const double MAX_SECONDS = 1e6;

/* The arguments that need more work than GLib does. */
struct texts {
    char *url;
    char *overrides[SHAPE_FIELD_COUNT];
    char **names;
    gboolean version;
};

static char *describe_workloads(void)
{
    GString *text = g_string_new("Workloads (those marked * run when none is named):\n");
    for (const struct workload *workload = workloads; workload->name; workload++)
        g_string_append_printf(text, "%c %-18s%s\n", workload_is_steady(workload) ? '*' : ' ',
                               workload->name, workload->summary);
    return g_string_free(text, false);
}

static GOptionGroup *shape_options(struct texts *texts)
{
    GOptionEntry entries[SHAPE_FIELD_COUNT + 1] = {0};
    for (size_t i = 0; i < SHAPE_FIELD_COUNT; i++)
        entries[i] = (GOptionEntry){.long_name = shape_fields[i].name,
                                    .arg = G_OPTION_ARG_STRING,
                                    .arg_data = &texts->overrides[i],
                                    .description = shape_fields[i].help,
                                    .arg_description = "N"};
    GOptionGroup *group = g_option_group_new("shape", "Options that override a workload's shape:",
                                             "Show the options that change a workload", NULL, NULL);
    g_option_group_add_entries(group, entries);
    return group;
}

static bool read_arguments(char **arguments, struct options *options, struct texts *texts,
                           struct error *error)
{
    const GOptionEntry entries[] = {
        {"url", 'u', 0, G_OPTION_ARG_FILENAME, &texts->url,
         "The broker ($AMQP_URL, or amqp://guest:guest@localhost)", "URL"},
        {"rounds", 'r', 0, G_OPTION_ARG_INT, &options->rounds, "Rounds to take the median of (3)",
         "N"},
        {"seconds", 's', 0, G_OPTION_ARG_DOUBLE, &options->round_s, "Length of a round (2)", "S"},
        {"warm-up", 0, 0, G_OPTION_ARG_DOUBLE, &options->warm_up_s,
         "Load before the first round (1)", "S"},
        {"timeout", 't', 0, G_OPTION_ARG_DOUBLE, &options->timeout_s,
         "Fail when the broker is silent for this long (30)", "S"},
        {"queue", 'q', 0, G_OPTION_ARG_FILENAME, &options->queue,
         "The queue of fill and drain (perf-backlog); the prefix in queues", "NAME"},
        {"consume", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->consumed_queues,
         "Declare nothing, and take one publisher's messages from this queue; repeatable", "NAME"},
        {"exchange", 0, 0, G_OPTION_ARG_FILENAME, &options->exchange,
         "An existing exchange to publish to, in fill or with --consume", "NAME"},
        {"routing-key", 0, 0, G_OPTION_ARG_FILENAME, &options->routing_key,
         "With --consume (its first queue); with --exchange too, variants append -0, -1...", "KEY"},
        {"header", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options->headers,
         "A string header for every message; repeatable", "NAME=VALUE"},
        {"hold", 0, 0, G_OPTION_ARG_NONE, &options->hold,
         "Until standard input ends, keep connections open, or a load going as one round", NULL},
        {"json", 'j', 0, G_OPTION_ARG_NONE, &options->json, "Print a line of JSON per workload",
         NULL},
        {"version", 0, 0, G_OPTION_ARG_NONE, &texts->version, "Print the version", NULL},
        {G_OPTION_REMAINING, 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &texts->names, NULL,
         "[WORKLOAD...]"},
        {0},
    };
    g_autofree char *description = describe_workloads();
    g_autoptr(GOptionContext) context = g_option_context_new(NULL);
    g_option_context_set_summary(
        context,
        "Measures an AMQP 0-9-1 broker, and checks that it loses, repeats and reorders nothing.");
    g_option_context_set_description(context, description);
    g_option_context_add_main_entries(context, entries, NULL);
    g_option_context_add_group(context, shape_options(texts));

    g_auto(GStrv) copy = g_strdupv(arguments);
    g_autoptr(GError) cause = NULL;
    return g_option_context_parse_strv(context, &copy, &cause) ||
           error_set(error, "%s", cause->message);
}

static bool check_range(const char *option, double value, double min, double max,
                        struct error *error)
{
    return (value >= min && value <= max) ||
           error_set(error, "--%s must be from %g to %.0f", option, min, max);
}

static bool check_name(const char *option, const char *name, struct error *error)
{
    return !name || (name[0] && strlen(name) <= MAX_NAME_BYTES) ||
           error_set(error, "--%s must have 1 to %d bytes", option, MAX_NAME_BYTES);
}

static bool check_values(const struct options *options, struct error *error)
{
    for (char **queue = options->consumed_queues; queue && *queue; queue++)
        if (!check_name("consume", *queue, error))
            return false;
    for (char **header = options->headers; header && *header; header++)
        if (!strchr(*header, '=') || strlen(*header) > MAX_NAME_BYTES)
            return error_set(error, "--header must be NAME=VALUE, within %d bytes", MAX_NAME_BYTES);
    return check_name("queue", options->queue, error) &&
           check_name("exchange", options->exchange, error) &&
           check_name("routing-key", options->routing_key, error) &&
           check_range("rounds", options->rounds, 1, MAX_ROUNDS, error) &&
           check_range("seconds", options->round_s, 0.01, MAX_SECONDS, error) &&
           check_range("warm-up", options->warm_up_s, 0, MAX_SECONDS, error) &&
           check_range("timeout", options->timeout_s, 0.1, MAX_SECONDS, error);
}

static bool choose_workloads(char **names, GArray *chosen, struct error *error)
{
    for (const struct workload *workload = workloads; !names && workload->name; workload++)
        if (workload_is_steady(workload))
            g_array_append_vals(chosen, workload, 1);

    for (char **name = names; name && *name; name++) {
        if (strstr(*name, "://")) /* not quoted back, for it may hold a password */
            return error_set(error, "a URL goes after --url");
        const struct workload *workload = workload_find(*name);
        if (!workload)
            return error_set(error, "there is no workload named '%s'", *name);
        g_array_append_vals(chosen, workload, 1);
    }
    return true;
}

static bool override_shapes(char *const *overrides, GArray *chosen, struct error *error)
{
    for (size_t i = 0; i < SHAPE_FIELD_COUNT; i++) {
        const struct shape_field *field = &shape_fields[i];
        uint64_t value;
        if (!overrides[i])
            continue;
        if (!settings_parse_number(overrides[i], field->min, field->max, &value, error))
            return error_wrap(error, "--%s", field->name);
        for (unsigned n = 0; n < chosen->len; n++)
            shape_set(&g_array_index(chosen, struct workload, n).shape, field, value);
    }
    return true;
}

static bool fit_to_route(const struct options *options, struct error *error)
{
    for (unsigned n = 0; n < options->workloads->len; n++) {
        struct workload *workload = &g_array_index(options->workloads, struct workload, n);
        struct shape *shape = &workload->shape;
        shape->variants = MAX(shape->variants, 1);
        bool is_stamped = workload_is_steady(workload) || workload->kind == WORKLOAD_FILL;
        if (is_stamped && shape->body_bytes < STAMP_BYTES)
            return error_set(error, "--body-bytes must be at least %d in %s", STAMP_BYTES,
                             workload->name);
        if (workload_is_crowd(workload) && (options->hold || options->headers || shape->rate))
            return error_set(error, "--hold, --header and --rate do not go with %s",
                             workload->name);
        if (options->consumed_queues) {
            if (workload->kind != WORKLOAD_DIRECT)
                return error_set(error, "--consume does not go with %s", workload->name);
            workload->kind = WORKLOAD_GIVEN;
            shape->queues = g_strv_length(options->consumed_queues);
        } else if (options->routing_key) {
            return error_set(error, "--routing-key needs --consume");
        } else if (workload->kind != WORKLOAD_FILL && (options->exchange || shape->variants > 1)) {
            return error_set(error, "--exchange and --variants need fill or --consume");
        }
    }
    return true;
}

static bool interpret(const struct texts *texts, struct options *options, struct error *error)
{
    if (texts->version) {
        puts("warren-perf " WARREN_VERSION);
        exit(EXIT_SUCCESS);
    }
    const char *url = texts->url ? texts->url : g_getenv("AMQP_URL");
    return client_url_parse(url ? url : "amqp://", &options->url, error) &&
           check_values(options, error) &&
           choose_workloads(texts->names, options->workloads, error) &&
           override_shapes(texts->overrides, options->workloads, error) &&
           fit_to_route(options, error);
}

bool options_parse(char **arguments, struct options *options, struct error *error)
{
    *options = (struct options){.workloads = g_array_new(false, false, sizeof(struct workload)),
                                .rounds = 3,
                                .round_s = 2,
                                .warm_up_s = 1,
                                .timeout_s = 30};
    struct texts texts = {0};
    bool parsed =
        read_arguments(arguments, options, &texts, error) && interpret(&texts, options, error);

    g_free(texts.url);
    g_strfreev(texts.names);
    for (size_t i = 0; i < SHAPE_FIELD_COUNT; i++)
        g_free(texts.overrides[i]);
    return parsed;
}

void options_free(struct options *options)
{
    g_array_unref(options->workloads);
    g_free(options->queue);
    g_free(options->exchange);
    g_free(options->routing_key);
    g_strfreev(options->consumed_queues);
    g_strfreev(options->headers);
}
