/* setting.h: a row in a table of settings, and the setters that the tables share. */
#pragma once

#include "lib/base/error.h"

#include <stdint.h>

struct setting;

/* `name` is what follows a key that ends in a dot, or the rest from the * in one. */
struct assignment {
    const struct setting *setting;
    const char *name, *value;
};

/* `member` lies at the row's offset in the struct that its table describes. */
typedef bool setter(void *member, const struct assignment *assignment, struct error *error);

/* A table ends with a row that has no key. */
struct setting {
    const char *key;
    setter *set;
    size_t offset;
    uint64_t min, max;
    const char *const *choices;
};

#define CHOICES(...) .choices = ((const char *const[]){__VA_ARGS__, NULL})

enum flag {
    FLAG_UNSET,
    FLAG_FALSE,
    FLAG_TRUE
};

setter set_bool;    /* a bool */
setter set_flag;    /* an enum flag */
setter set_number;  /* a uint64_t from min to max */
setter set_size;    /* likewise, with a unit */
setter set_choice;  /* an unsigned or an enum: the index among the choices */
setter set_text;    /* a char * of 1 to 255 bytes, or from min to max if max is given */
setter set_pattern; /* likewise, if it is a regular expression */
setter set_ip;      /* a char * that holds a numeric address */
setter add_item;    /* to a list; one of the choices, if there are any */

/* A list leads from the N of a key such as ciphers.N to its value. */
GTree *setting_list_new(void);
GTree *setting_list_new_full(GDestroyNotify free_value); /* for values that are not texts */

/* In the order of N. NULL if there are none. */
GStrv setting_list_values(GTree *list);
