#include "cli/ctl/password.h"

#include "cli/ctl/output.h"

#include <unistd.h>

static char *read_line(const struct ctl *ctl)
{
    if (isatty(STDIN_FILENO))
        return g_strdup(getpass("Password: "));
    output_banner(ctl, "Password: ");
    char line[64 * 1024];
    if (!fgets(line, sizeof(line), stdin) || strlen(line) == sizeof(line) - 1)
        return NULL;
    return g_strdup(line);
}

char *password_get(struct ctl *ctl, unsigned argument_number, int exit_status)
{
    if (ctl_argument(ctl, argument_number))
        return g_strdup(ctl_argument(ctl, argument_number));
    char *line = read_line(ctl);
    if (!line)
        ctl_fail(ctl, exit_status,
                 "Password is not provided via argument or stdin, as a line of under 64 KiB");
    return line ? g_strstrip(line) : NULL;
}
