/* Writes the reference part of the manual page and of docs/cli.md. */
#include "cli/ctl/help.h"
#include "cli/ctl/output.h"

struct markup {
    const char *name;
    void (*begin)(const char *title, const char *kind);
    void (*entry)(const char *synopsis, const char *text);
};

static void begin_markdown(const char *title, const char *kind)
{
    printf("\n### %s\n\n| %s | |\n|---|---|\n", title, kind);
}

static void markdown_entry(const char *synopsis, const char *text)
{
    printf("| `%s` | %s |\n", synopsis, text);
}

static void begin_man(const char *title, const char *kind G_GNUC_UNUSED)
{
    printf(".SS %s\n", title);
}

static void man_entry(const char *synopsis, const char *text)
{
    g_autoptr(GString) entry = g_string_new(NULL);
    g_string_printf(entry, ".TP\n\\fB%s\\fR\n%s.", synopsis, text);
    g_string_replace(entry, "-", "\\-", 0);
    puts(entry->str);
}

static void print_options(const struct markup *markup, const char *title, option_set set)
{
    markup->begin(title, "Option");
    for (enum option option = 0; option < OPTION_COUNT; option++) {
        g_autofree char *synopsis = option_synopsis(option);
        g_autofree char *description = option_description(option);
        if (options_include(set, option))
            markup->entry(synopsis, description);
    }
}

static void print_reference(const struct markup *markup)
{
    print_options(markup, "Options of every command", COMMON_OPTIONS);
    for (const struct command_group *const *group = command_groups; *group; group++) {
        markup->begin((*group)->title, "Command");
        for (const struct command *command = (*group)->commands; command->name; command++) {
            g_autofree char *synopsis = help_synopsis(command);
            g_autofree char *columns = help_columns(command);
            g_autofree char *text = g_strjoin(". ", command->summary, columns, NULL);
            markup->entry(synopsis, text);
        }
    }
    print_options(markup, "Options of some commands", ~COMMON_OPTIONS);
}

bool help_reference(struct ctl *ctl)
{
    static const struct markup markups[] = {{"markdown", begin_markdown, markdown_entry},
                                            {"man", begin_man, man_entry}};
    for (size_t i = 0; i < G_N_ELEMENTS(markups); i++) {
        if (g_str_equal(markups[i].name, ctl_argument(ctl, 1))) {
            output_document(ctl, NULL);
            print_reference(&markups[i]);
            return true;
        }
    }
    return ctl_fail(ctl, EX_DATAERR, "Bad argument: the format is man or markdown");
}
