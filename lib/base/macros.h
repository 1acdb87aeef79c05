/* macros.h: the few macros that every module shares. */
#pragma once

#include <glib.h>
#include <stddef.h>

/* Checks one of our own promises, in release builds too. Client input never reaches one. */
#define WR_ASSERT(condition) g_assert(condition)

#define CONTAINER_OF(pointer, type, member)                                                        \
    ((type *)(void *)((char *)(pointer)-offsetof(type, member)))

/* Inlines all that a function calls: for a large switch, whose cases the compiler takes for cold.
 */
#define FLATTEN __attribute__((flatten))

/* For what reports a failure, so that the paths to it are kept out of the way. */
#define COLD __attribute__((cold, noinline))

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)
