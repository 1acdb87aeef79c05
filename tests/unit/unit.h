/* unit.h: cmocka, and the few helpers that all unit tests share. */
#pragma once

#include "lib/base/slice.h"

#include <glib.h>
#include <setjmp.h>
#include <stdarg.h>

#include <cmocka.h>

/* Reads an environment variable. */
uint64_t unit_number_from(const char *variable, uint64_t fallback);

/* Prints its seed; setting WARREN_TEST_SEED to that number replays the run. */
GRand *unit_rand_new(void);

/* From 0 to bound - 1. */
size_t unit_rand_below(GRand *rand, size_t bound);
void unit_rand_fill(GRand *rand, uint8_t *bytes, size_t len);

/* The first len bytes, in an allocation of just that size, so that the sanitizer sees any read past
 * them. Release it with slice_free(). */
struct slice unit_prefix(struct slice bytes, size_t len);

#define assert_slice_equal(actual, expected) unit_check_slices(actual, expected, __FILE__, __LINE__)
#define assert_contains(text, part) unit_check_contains(text, part, __FILE__, __LINE__)

void unit_check_slices(struct slice actual, struct slice expected, const char *file, int line);
void unit_check_contains(const char *text, const char *part, const char *file, int line);
