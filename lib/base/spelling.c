#include "lib/base/spelling.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

enum {
    MAX_LEN = 255,
    MAX_SLIPS = 4,
    LETTERS_PER_SLIP = 5
};

static bool same(char a, char b)
{
    return g_ascii_tolower(a) == g_ascii_tolower(b);
}

size_t spelling_distance(const char *written, const char *meant)
{
    size_t rows = strlen(written);
    size_t columns = strlen(meant);
    size_t allowed = MIN(1 + columns / LETTERS_PER_SLIP, MAX_SLIPS);
    if (MAX(rows, columns) > MIN(MIN(rows, columns) + allowed, MAX_LEN))
        return SIZE_MAX;

    size_t last_rows[3][MAX_LEN + 1] = {0};
    for (size_t i = 0; i <= rows; i++) {
        size_t *row = last_rows[i % 3];
        const size_t *above = last_rows[(i + 2) % 3];
        const size_t *two_above = last_rows[(i + 1) % 3];
        for (size_t j = 0; j <= columns; j++) {
            row[j] = i + j;
            if (i > 0 && j > 0)
                row[j] = MIN(MIN(above[j], row[j - 1]) + 1,
                             above[j - 1] + !same(written[i - 1], meant[j - 1]));
            if (i > 1 && j > 1 && same(written[i - 1], meant[j - 2]) &&
                same(written[i - 2], meant[j - 1]))
                row[j] = MIN(row[j], two_above[j - 2] + 1);
        }
    }
    size_t distance = last_rows[rows % 3][columns];
    return distance <= allowed ? distance : SIZE_MAX;
}
