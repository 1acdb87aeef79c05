#include "broker/route/router.h"

#include "unit.h"

enum {
    SLOTS = 40,
    ROUNDS = 5000
};

/* A queue with at most one binding. */
struct slot {
    struct destination queue;
    struct binding binding;
    char *pattern;
};

static char *random_key(GRand *rand)
{
    static const char *const words[] = {"a", "b", "", "*", "#", "a#"};
    GString *key = g_string_new(NULL);
    for (size_t left = unit_rand_below(rand, 6); left > 0; left--)
        g_string_append_printf(key, "%s%s", words[unit_rand_below(rand, G_N_ELEMENTS(words))],
                               left > 1 ? "." : "");
    return g_string_free(key, FALSE);
}

/* NOLINTNEXTLINE(misc-no-recursion): the plainest statement of the rules */
static bool words_match(char **pattern, char **key)
{
    if (!*pattern)
        return !*key;
    if (g_str_equal(*pattern, "#"))
        return words_match(pattern + 1, key) || (*key && words_match(pattern, key + 1));
    return *key && (g_str_equal(*pattern, "*") || g_str_equal(*pattern, *key)) &&
           words_match(pattern + 1, key + 1);
}

static bool matches(const char *pattern, const char *key)
{
    g_auto(GStrv) pattern_words = g_strsplit(pattern, ".", 0);
    g_auto(GStrv) key_words = g_strsplit(key, ".", 0);
    return words_match(pattern_words, key_words);
}

static void toggle_binding(struct slot *slot, struct exchange *exchange, GRand *rand)
{
    if (slot->pattern) {
        router_remove_binding(&slot->binding);
        g_clear_pointer(&slot->pattern, g_free);
        return;
    }
    slot->pattern = random_key(rand);
    slot->queue.definition =
        (struct definition){.kind = DEFINITION_QUEUE, .state = DEFINITION_ACTIVE};
    slot->binding = (struct binding){.source = exchange,
                                     .destination = &slot->queue,
                                     .routing_key = slice_of_string(slot->pattern)};
    router_add_binding(&slot->binding);
}

static void check_key(struct router *router, struct exchange *exchange, const struct slot *slots,
                      const char *key)
{
    struct message *message =
        message_new(&(struct message_parts){.routing_key = slice_of_string(key)});
    const struct buffer *targets = router_route(router, exchange, message);
    for (const struct slot *slot = slots; slot < slots + SLOTS; slot++) {
        size_t copies = 0;
        for (size_t i = 0; i < BUFFER_COUNT(targets, struct destination *); i++)
            copies += *BUFFER_ITEM(targets, struct destination *, i) == &slot->queue;
        if (copies != (slot->pattern && matches(slot->pattern, key)))
            fail_msg("'%s' reached '%s' %zu times", key,
                     slot->pattern ? slot->pattern : "(unbound)", copies);
    }
    message_unref(message);
}

static void test_trie_agrees_with_backtracking_as_bindings_come_and_go(void **state G_GNUC_UNUSED)
{
    g_autoptr(GRand) rand = unit_rand_new();
    struct router router = {0};
    struct exchange exchange = {.base.name = SLICE("topic"), .settings.type = EXCHANGE_TOPIC};
    struct slot slots[SLOTS] = {0};
    for (size_t round = 0; round < ROUNDS; round++) {
        toggle_binding(&slots[unit_rand_below(rand, SLOTS)], &exchange, rand);
        g_autofree char *key = random_key(rand);
        check_key(&router, &exchange, slots, key);
    }
    router_forget_exchange(&exchange);
    router_free(&router);
    for (size_t i = 0; i < SLOTS; i++)
        g_free(slots[i].pattern);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_trie_agrees_with_backtracking_as_bindings_come_and_go),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
