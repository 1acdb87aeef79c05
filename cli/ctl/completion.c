/* Answers the shells' completion scripts. */
#include "cli/ctl/command_line.h"
#include "cli/ctl/help.h"
#include "cli/ctl/output.h"

static void offer(const char *typed, const char *candidate)
{
    if (g_str_has_prefix(candidate, typed))
        puts(candidate);
}

static void offer_commands(const struct ctl *ctl, const char *typed)
{
    for (const struct command_group *const *group = command_groups; *group; group++) {
        for (const struct command *command = (*group)->commands; command->name; command++) {
            if ((*group)->tools & ctl->tools)
                offer(typed, command->name);
        }
    }
}

static void offer_options(option_set set, const char *typed)
{
    for (enum option option = 0; option < OPTION_COUNT; option++) {
        g_autofree char *synopsis = option_synopsis(option);
        char *name = strstr(synopsis, "--");
        name[strcspn(name, " ")] = '\0';
        if (options_include(set, option))
            offer(typed, name);
    }
}

static void offer_choices(enum option option, const char *typed)
{
    const char *choices = option_rules[option].choices;
    g_auto(GStrv) list = g_strsplit(choices ? choices : "", "|", 0);
    for (char **choice = list; *choice; choice++)
        offer(typed, *choice);
}

static void offer_columns(const struct listing *listing, const char *typed)
{
    for (const struct column *column = listing->columns; listing->usual_columns && column->name;
         column++)
        offer(typed, column->name);
}

bool help_autocomplete(struct ctl *ctl)
{
    output_document(ctl, NULL);
    unsigned count = ctl->arguments->len;
    const char *typed = count ? ctl_argument(ctl, count) : "";
    const char *previous = count > 1 ? ctl_argument(ctl, count - 1) : "";
    g_autofree char **earlier = g_new0(char *, count + 1);
    for (unsigned i = 0; i + 1 < count; i++)
        earlier[i] = g_ptr_array_index(ctl->arguments, i);

    const char *name = command_line_command_name(earlier);
    const struct command *command = name ? command_find(name) : NULL;
    option_set options = COMMON_OPTIONS | (command ? command->options : 0);
    enum option awaited = command_line_awaited_option(options, previous);
    if (awaited < OPTION_COUNT)
        offer_choices(awaited, typed);
    else if (*typed == '-')
        offer_options(options, typed);
    else if (!name || g_str_equal(name, "help"))
        offer_commands(ctl, typed);
    else if (command)
        offer_columns(&command->listing, typed);
    return true;
}
