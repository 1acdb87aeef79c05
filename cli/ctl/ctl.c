#include "cli/ctl/ctl.h"

#include "cli/ctl/command.h"

#include <inttypes.h>

enum {
    PAUSE_US = 10000,
    LONG_PAUSE_US = 100000
};

bool ctl_fail(struct ctl *ctl, int exit_status, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    g_free(ctl->failure);
    ctl->failure = text;
    ctl->exit_status = exit_status;
    return false;
}

bool ctl_recover(struct ctl *ctl)
{
    g_clear_pointer(&ctl->failure, g_free);
    ctl->exit_status = EX_OK;
    return true;
}

bool ctl_time_out(struct ctl *ctl)
{
    return ctl_fail(ctl, EX_TEMPFAIL,
                    "operation %s on node %s timed out. Timeout value used: %" PRId64,
                    ctl->command->name, ctl->node, ctl->timeout_s * 1000);
}

bool ctl_pause(struct ctl *ctl)
{
    if (ctl->deadline_us >= 0 && g_get_monotonic_time() >= ctl->deadline_us)
        return ctl_time_out(ctl);
    g_usleep(PAUSE_US);
    return true;
}

bool ctl_pause_long(struct ctl *ctl)
{
    g_usleep(LONG_PAUSE_US - PAUSE_US);
    return ctl_pause(ctl);
}

void ctl_finish(struct ctl *ctl)
{
    g_clear_pointer(&ctl->http, http_close);
    g_clear_pointer(&ctl->arguments, g_ptr_array_unref);
    json_decref(ctl->status);
    json_decref(ctl->result);
    g_free(ctl->node);
    g_free(ctl->data_dir);
    g_free(ctl->failure);
}

const char *ctl_argument(const struct ctl *ctl, unsigned number)
{
    return number <= ctl->arguments->len ? g_ptr_array_index(ctl->arguments, number - 1) : NULL;
}

const char *ctl_option(const struct ctl *ctl, enum option option)
{
    return ctl->given[option] ? ctl->given[option] : option_rules[option].fallback;
}

bool ctl_flag(const struct ctl *ctl, enum option option)
{
    return g_strcmp0(ctl_option(ctl, option), "true") == 0;
}

int64_t ctl_number(const struct ctl *ctl, enum option option)
{
    return g_ascii_strtoll(ctl_option(ctl, option), NULL, 10);
}

bool names_include(const json_t *names, const char *name)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        if (g_strcmp0(json_string_value(json_array_get(names, i)), name) == 0)
            return true;
    }
    return false;
}

char *ctl_full_name(const struct ctl *ctl, const char *name)
{
    return g_strconcat(name, strchr(name, '@') ? NULL : strchr(ctl->node, '@'), NULL);
}
