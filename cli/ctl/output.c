#include "cli/ctl/output.h"

#include "cli/ctl/help.h"
#include "cli/ctl/template.h"

#include <errno.h>

void output_escape(GString *out, struct slice text)
{
    for (size_t at = 0; at < text.len;) {
        const char *next = (const char *)text.data + at;
        gunichar character = text.data[at] < 0x80
                                 ? text.data[at]
                                 : g_utf8_get_char_validated(next, (gssize)(text.len - at));
        bool is_valid = g_unichar_validate(character);
        size_t len = is_valid ? (size_t)g_utf8_skip[text.data[at]] : 1;
        if (!is_valid)
            g_string_append_printf(out, "\\x%02x", text.data[at]);
        else if (character == '\t' || character == '\n')
            g_string_append(out, character == '\t' ? "\\t" : "\\n");
        else if (g_unichar_iscntrl(character))
            g_string_append_printf(out, "\\u%04X", character);
        else
            g_string_append_len(out, next, (gssize)len);
        at += len;
    }
}

static void print_line(FILE *file, const char *text)
{
    g_autoptr(GString) line = g_string_new(NULL);
    output_escape(line, slice_of_string(text));
    fprintf(file, "%s\n", line->str);
}

static json_t *json_text(const char *text)
{
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string(valid);
}

void output_line(struct ctl *ctl, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (ctl->format != FORMAT_JSON) {
        print_line(stdout, text);
        return;
    }
    const char *earlier = member_text(ctl->result, "value");
    g_autofree char *lines = g_strconcat(earlier, *earlier ? "\n" : "", text, NULL);
    output_member(ctl, "value", json_text(lines));
}

void output_note(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    g_autofree char *text = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    print_line(stderr, text);
}

void output_template(struct ctl *ctl, const char *template)
{
    g_autofree char *text = template_text(ctl, template);
    output_line(ctl, "%s", text);
}

bool output_is_chatty(const struct ctl *ctl)
{
    return !ctl_flag(ctl, OPTION_QUIET) && !ctl_flag(ctl, OPTION_SILENT) &&
           ctl->format != FORMAT_JSON && ctl->format != FORMAT_CSV;
}

void output_banner(const struct ctl *ctl, const char *template)
{
    if (!output_is_chatty(ctl))
        return;
    g_auto(GStrv) lines = g_strsplit(template, "\n", 0);
    for (char **line = lines; *line; line++) {
        g_autofree char *text = template_text(ctl, *line);
        print_line(stdout, text);
    }
    (void)fflush(stdout);
}

void output_member(struct ctl *ctl, const char *name, json_t *value)
{
    json_object_set_new(ctl->result, name, value);
}

void output_document(struct ctl *ctl, json_t *document)
{
    json_decref(ctl->result);
    ctl->result = document;
}

static void print_result(struct ctl *ctl, FILE *file)
{
    if (json_object_get(ctl->result, "result") && ctl->node)
        output_member(ctl, "node", json_text(ctl->node));
    g_autofree char *text = cell_dump(ctl->result, 0);
    print_line(file, text);
}

static void print_failure(struct ctl *ctl)
{
    if (ctl->format == FORMAT_JSON) {
        if (!ctl->result)
            ctl->result = json_object();
        output_member(ctl, "result", json_string("error"));
        output_member(ctl, "message", json_text(ctl->failure));
        print_result(ctl, stderr);
        return;
    }
    fputs("Error: ", stderr);
    print_line(stderr, ctl->failure);
    if (ctl->exit_status == EX_USAGE && ctl->command)
        help_print_usage(stderr, ctl->program, ctl->command);
}

int output_finish(struct ctl *ctl)
{
    if (!ctl->failure && ctl->result && ctl->format == FORMAT_JSON)
        print_result(ctl, stdout);
    if ((fflush(stdout) != 0 || ferror(stdout)) && !ctl->failure)
        ctl_fail(ctl, EX_IOERR, "cannot write the output: %s", g_strerror(errno));
    if (ctl->failure)
        print_failure(ctl);
    return ctl->exit_status;
}
