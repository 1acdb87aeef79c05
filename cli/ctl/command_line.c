#include "cli/ctl/command_line.h"

#include "cli/ctl/command.h"
#include "lib/base/identity.h"

static bool is_option(const char *word)
{
    return word[0] == '-' && word[1] != '\0' && !g_ascii_isdigit(word[1]);
}

static enum option find_letter(option_set set, char letter)
{
    enum option option = 0;
    while (option < OPTION_COUNT &&
           !(options_include(set, option) && option_rules[option].letter == letter))
        option++;
    return option;
}

enum option command_line_awaited_option(option_set set, const char *word)
{
    if (!is_option(word) || strchr(word, '='))
        return OPTION_COUNT;
    enum option option =
        word[1] == '-' ? option_find(set, word + 2) : find_letter(set, word[strlen(word) - 1]);
    return option < OPTION_COUNT && option_rules[option].type != TAKES_NOTHING ? option
                                                                               : OPTION_COUNT;
}

const char *command_line_command_name(char *const *words)
{
    for (; *words && is_option(*words); words++) {
        /* A letter may mean different things to different commands; a long name does not. */
        option_set set = (*words)[1] == '-' ? ALL_OPTIONS : COMMON_OPTIONS;
        if (words[1] && command_line_awaited_option(set, *words) < OPTION_COUNT)
            words++;
    }
    return *words;
}

static bool is_valid(const struct option_rule *rule, const char *value)
{
    if (rule->type == TAKES_INTEGER || rule->type == TAKES_COUNT)
        return g_ascii_string_to_signed(value, 10, rule->type == TAKES_COUNT ? 0 : INT32_MIN,
                                        INT32_MAX, NULL, NULL);
    const char *choices = rule->type == TAKES_NOTHING ? "true|false" : rule->choices;
    g_auto(GStrv) list = choices ? g_strsplit(choices, "|", 0) : NULL;
    return !list || g_strv_contains((const char *const *)list, value);
}

static bool set_option(struct ctl *ctl, enum option option, const char *value)
{
    static const char *const kinds[] = {[TAKES_NOTHING] = "true|false",
                                        [TAKES_INTEGER] = "a whole number",
                                        [TAKES_COUNT] = "a whole number that is not negative"};
    const struct option_rule *rule = &option_rules[option];
    if (!value)
        return ctl_fail(ctl, EX_USAGE, "--%s needs a value", rule->name);
    ctl->given[option] = value;
    return is_valid(rule, value) ||
           ctl_fail(ctl, EX_USAGE, "--%s must be %s, not '%s'", rule->name,
                    rule->choices ? rule->choices : kinds[rule->type], value);
}

static bool refuse_option(struct ctl *ctl, const char *word)
{
    /* It may be a password that begins with a dash. */
    bool may_be_secret = ctl->command->usage && strstr(ctl->command->usage, "password");
    if (may_be_secret)
        return ctl_fail(ctl, EX_USAGE,
                        "Invalid options for this command. Put -- before an argument that begins "
                        "with a dash.");
    return ctl_fail(ctl, EX_USAGE, "Invalid options for this command: %.*s",
                    (int)strcspn(word, "="), word);
}

/* Both readers get the word, and the next one in case that is its value. */
static bool read_long_option(struct ctl *ctl, option_set set, const char *word, const char *next)
{
    const char *equals = strchr(word, '=');
    g_autofree char *name = g_strndup(word + 2, strcspn(word + 2, "="));
    bool is_negated = g_str_has_prefix(name, "no-");
    enum option option = option_find(set, is_negated ? name + strlen("no-") : name);
    if (option == OPTION_COUNT)
        return refuse_option(ctl, word);
    bool is_flag = option_rules[option].type == TAKES_NOTHING;
    if (is_negated)
        return is_flag && !equals ? set_option(ctl, option, "false") : refuse_option(ctl, word);
    if (equals)
        return set_option(ctl, option, equals + 1);
    return set_option(ctl, option, is_flag ? "true" : next);
}

static bool read_letters(struct ctl *ctl, option_set set, const char *word, const char *next)
{
    for (const char *letter = word + 1; *letter; letter++) {
        enum option option = find_letter(set, *letter);
        if (option == OPTION_COUNT)
            return refuse_option(ctl, word);
        if (option_rules[option].type == TAKES_NOTHING)
            ctl->given[option] = "true";
        else if (letter[1] == '=')
            return set_option(ctl, option, letter + 2);
        else
            return letter[1] ? refuse_option(ctl, word) : set_option(ctl, option, next);
    }
    return true;
}

static bool read_words(struct ctl *ctl, char *const *words)
{
    option_set set = COMMON_OPTIONS | ctl->command->options;
    for (; *words && !g_str_equal(*words, "--"); words++) {
        const char *word = *words;
        if (!is_option(word))
            g_ptr_array_add(ctl->arguments, *words);
        else if (!(word[1] == '-' ? read_long_option : read_letters)(ctl, set, word, words[1]))
            return false;
        if (command_line_awaited_option(set, word) < OPTION_COUNT)
            words++;
    }
    while (*words && *++words)
        g_ptr_array_add(ctl->arguments, *words);
    return true;
}

static void apply_options(struct ctl *ctl)
{
    for (enum option option = 0; option < OPTION_COUNT; option++) {
        if (!ctl->given[option] && option_rules[option].variable)
            ctl->given[option] = identity_variable(option_rules[option].variable);
    }
    static const char *const formats[] = {[FORMAT_TABLE] = "table",
                                          [FORMAT_JSON] = "json",
                                          [FORMAT_CSV] = "csv",
                                          [FORMAT_PRETTY_TABLE] = "pretty_table"};
    while (!g_str_equal(formats[ctl->format], ctl_option(ctl, OPTION_FORMATTER)))
        ctl->format++;

    ctl->timeout_s = ctl->command->timeout_s ? ctl->command->timeout_s : -1;
    if (ctl->given[OPTION_TIMEOUT])
        ctl->timeout_s = ctl_number(ctl, OPTION_TIMEOUT);
    ctl->deadline_us =
        ctl->timeout_s < 0 ? -1 : g_get_monotonic_time() + ctl->timeout_s * G_USEC_PER_SEC;
}

bool command_line_parse(struct ctl *ctl, char *const *words)
{
    const char *name = command_line_command_name(words);
    ctl->command = command_require(ctl, name ? name : "help");
    if (!ctl->command || !read_words(ctl, words))
        return false;
    if (!name && ctl_flag(ctl, OPTION_VERSION)) {
        ctl->command = command_find("version");
    } else if (ctl_flag(ctl, OPTION_HELP)) {
        ctl->command = command_find("help");
        g_ptr_array_set_size(ctl->arguments, name ? 1 : 0); /* the name is what to explain */
    } else if (!name || !g_ptr_array_remove(ctl->arguments, (char *)name)) {
        ctl->command = NULL;
        return ctl_fail(ctl, EX_USAGE, "no command is given. See '%s help'.", ctl->program);
    }
    apply_options(ctl);
    return command_check_argument_count(ctl);
}
