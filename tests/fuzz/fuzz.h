/* fuzz.h: a fuzz target gives any bytes to one of our parsers, and to whatever acts on its result.
 * It aborts if a promise is broken; the sanitizers see to the rest. The same input always does the
 * same, and reaches no name server, no other process and no file outside a scratch directory. */
#pragma once

/* The rigs' struct flag has the same tag as the settings' enum. */
#define flag rig_flag /* NOLINT(readability-identifier-naming) */
#include "../unit/node_rig.h"
#undef flag

struct fuzz_target {
    const char *name;
    void (*make_seeds)(GPtrArray *seeds); /* of GBytes, from our own encoders */
    void (*run)(struct slice input);
    unsigned quick_runs; /* the mutations that test_fuzz tries */
    bool has_pieces;
};

/* Ends with NULL. */
extern const struct fuzz_target *const fuzz_targets[];

/* Each is called once a process, before anything else. The first returns NULL for a wrong name. */
const struct fuzz_target *fuzz_find_target(const char *name);
void fuzz_prepare(void);

GPtrArray *fuzz_make_seeds(const struct fuzz_target *target);
void fuzz_run(const struct fuzz_target *target, struct slice input);

/* The second empties the buffer. */
void seed_add(GPtrArray *seeds, struct slice bytes);
void seed_take(GPtrArray *seeds, struct buffer *bytes);

/* A target that needs several frames, records or events takes them as pieces: a kind, a u16 length
 * and the bytes. It adds lengths and checksums itself, so that mutations get past those. */
struct piece_of_input {
    uint8_t kind;
    struct slice bytes;
};
bool piece_next(struct reader *input, struct piece_of_input *piece);
void piece_add(struct buffer *input, unsigned kind, struct slice bytes);

/* Changes bytes in place, and returns their new length. This is LLVMFuzzerMutate()'s signature. */
typedef size_t byte_mutator(uint8_t *bytes, size_t len, size_t most);

/* Changes, drops, repeats or moves one piece, or adds some of the donor's. */
size_t pieces_mutate(GRand *rand, uint8_t *bytes, size_t len, size_t most, struct slice donor,
                     byte_mutator *mutate);

/* The input as text, up to its first NUL. Release it with g_free(). */
char *fuzz_text(struct slice input);

/* Reads every byte, so that the sanitizer checks the bounds. */
void fuzz_touch(struct slice bytes);

/* Returns our end of a new connection, and the other through *theirs. */
int wire_open(int *theirs);
/* What does not fit into the socket's buffer is dropped. */
void wire_send(int fd, struct slice bytes);
/* Appends what has arrived. */
void wire_receive(int fd, struct buffer *out);
void fuzz_turn(struct loop *loop, unsigned turns);

/* stand_ins.c: LMDB is replaced by tables in memory, which each run finds empty. */
void databases_forget(void);
/* While it is set, a timer that is started fires at once if it is nearly due, and otherwise never.
 */
extern bool timers_stand_still;

/* amqp.c: a table with a value of every type, and properties with all of theirs. */
void sample_table(struct buffer *table);
void sample_properties(struct buffer *wire, struct slice headers);
/* Has a value in every field. */
struct amqp_method sample_method(size_t index, struct slice table);
size_t sample_method_count(void);
/* Fails unless the bytes are whole messages and methods, but for an unfinished end. */
void check_amqp_output(struct slice output);
