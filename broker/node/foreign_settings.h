/* foreign_settings.h: the keys of RabbitMQ 3 and 4, and of their plugins, that warren lacks. */
#pragma once

#include <glib.h>

enum foreign_effect {
    FOREIGN_NONE,   /* it has no meaning here */
    FOREIGN_LOST,   /* the operator loses something by it, such as a limit */
    FOREIGN_UNSAFE, /* ignoring it would weaken security */
};

struct foreign_verdict {
    enum foreign_effect effect;
    const char *reason; /* NULL if RabbitMQ has no such key either */
};

struct foreign_verdict foreign_setting_judge(const char *key, const char *value);

/* Adds every key, with a * for any text. The array frees them. */
void foreign_settings_list(GPtrArray *patterns);
