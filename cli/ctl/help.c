#include "cli/ctl/help.h"

#include "cli/ctl/output.h"

enum {
    LEFT_WIDTH = 33,
    LINE_WIDTH = 100
};

char *help_synopsis(const struct command *command)
{
    GString *text = g_string_new(command->name);
    for (enum option option = 0; option < OPTION_COUNT; option++) {
        if (!options_include(command->options, option))
            continue;
        g_autofree char *synopsis = option_synopsis(option);
        g_string_append_printf(text, " [%s]", strstr(synopsis, "--"));
    }
    if (command->usage)
        g_string_append_printf(text, " %s", command->usage);
    return g_string_free(text, false);
}

char *help_columns(const struct command *command)
{
    const struct listing *listing = &command->listing;
    if (!listing->usual_columns)
        return NULL;
    g_auto(GStrv) usual = g_strsplit(listing->usual_columns, " ", 0);
    GString *text = g_string_new(NULL);
    g_string_printf(text, "Columns: %s", listing->usual_columns);
    const char *separator = "; on request ";
    for (const struct column *column = listing->columns; column->name; column++) {
        if (g_strv_contains((const char *const *)usual, column->name))
            continue;
        g_string_append_printf(text, "%s%s", separator, column->name);
        separator = " ";
    }
    return g_string_free(text, false);
}

void help_print_usage(FILE *file, const char *program, const struct command *command)
{
    g_autofree char *synopsis = help_synopsis(command);
    fprintf(file, "Usage: %s [-n <node>] [-t <seconds>] [-q] %s\n", program, synopsis);
}

/* Continues a line that is `indent` wide, and indents the following ones as far. */
static void print_wrapped(const char *text, int indent)
{
    g_auto(GStrv) words = g_strsplit(text, " ", 0);
    size_t width = indent;
    for (char **word = words; *word; word++) {
        if (word > words && width + 1 + strlen(*word) > LINE_WIDTH)
            width = printf("\n%*s", indent, "") - 1;
        else if (word > words)
            width += printf(" ");
        width += printf("%s", *word);
    }
    putchar('\n');
}

static void print_entry(const char *name, const char *text)
{
    print_wrapped(text, printf("  %-*s ", LEFT_WIDTH, name));
}

static void print_options(const char *title, option_set set)
{
    if (set)
        printf("\n%s:\n", title);
    for (enum option option = 0; option < OPTION_COUNT; option++) {
        g_autofree char *synopsis = option_synopsis(option);
        g_autofree char *description = option_description(option);
        if (options_include(set, option))
            print_entry(synopsis, description);
    }
}

static void print_overview(const struct ctl *ctl)
{
    printf("Usage: %s [-n <node>] [-t <seconds>] [-q] <command> [<argument>...]\n", ctl->program);
    for (const struct command_group *const *group = command_groups; *group; group++) {
        if (!((*group)->tools & ctl->tools))
            continue;
        printf("\n%s:\n", (*group)->title);
        for (const struct command *command = (*group)->commands; command->name; command++)
            print_entry(command->name, command->summary);
    }
    print_options("Options of every command", COMMON_OPTIONS);
}

static bool help(struct ctl *ctl)
{
    output_document(ctl, NULL);
    if (!ctl_argument(ctl, 1)) {
        print_overview(ctl);
        return true;
    }
    const struct command *command = command_require(ctl, ctl_argument(ctl, 1));
    if (!command)
        return false;
    help_print_usage(stdout, ctl->program, command);
    printf("\n%s.\n", command->summary);
    g_autofree char *columns = help_columns(command);
    if (columns) {
        putchar('\n');
        print_wrapped(columns, 0);
    }
    print_options("Options", command->options);
    if (command->timeout_s)
        printf("\nIt gives up after %d seconds, unless -t is given.\n", command->timeout_s);
    return true;
}

static const struct command commands[] = {
    {
        "help",
        "[<command>]",
        "List the commands, or explain one",
        .needs = NEEDS_NOTHING,
        .run = help,
    },
    {
        "reference",
        "<format>",
        "Describe every command and option, as man or markdown",
        .needs = NEEDS_NOTHING,
        .run = help_reference,
    },
    {
        "autocomplete",
        "[<word>...]",
        "List what the last of a command line's words could become",
        .needs = NEEDS_NOTHING,
        .run = help_autocomplete,
    },
    {0},
};

const struct command_group help_commands = {"Help", TOOL_ALL, commands};
