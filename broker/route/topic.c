/* topic.c: topic exchanges, as a trie of words.
 *
 * Matching keeps the set of nodes that the words so far can reach, each once. So its cost is at
 * most words times nodes, however many # a pattern has. */
#include "broker/route/internal.h"

struct node {
    struct node *parent;
    struct slice word;
    uint64_t word_hash;
    struct node *star, *hash; /* the children "*" and "#" */
    size_t literal_child_count;
    struct route_list bindings;
    uint64_t step; /* the last one that reached it */
};

struct trie {
    struct node root;
    GHashTable *nodes; /* all but the root, found by parent and word */
    uint64_t step;
};

/* An empty key has no words; any other is split at each dot, keeping empty words. */
struct words {
    struct slice rest;
    bool finished;
};

static struct words words_of(struct slice key)
{
    return (struct words){key, key.len == 0};
}

static bool next_word(struct words *words, struct slice *word)
{
    if (words->finished)
        return false;
    size_t len = 0;
    while (len < words->rest.len && words->rest.data[len] != '.')
        len++;
    *word = slice_of(words->rest.data, len);
    words->finished = len == words->rest.len;
    words->rest = slice_from(words->rest, len + !words->finished);
    return true;
}

static guint hash_node(gconstpointer key)
{
    const struct node *node = key;
    return (guint)(node->word_hash ^ (uintptr_t)node->parent >> 4);
}

static gboolean nodes_equal(gconstpointer left, gconstpointer right)
{
    const struct node *a = left;
    const struct node *b = right;
    return a->parent == b->parent && slice_equal(a->word, b->word);
}

static void free_node(gpointer pointer)
{
    struct node *node = pointer;
    slice_free(&node->word);
    g_free(node);
}

static struct node *find_child(const struct trie *trie, struct node *parent, struct slice word)
{
    const struct node key = {.parent = parent, .word = word, .word_hash = hash_keyed(word, 0)};
    return g_hash_table_lookup(trie->nodes, &key);
}

/* Where the parent points to a wildcard child; NULL for a literal word. */
static struct node **wildcard_slot(struct node *parent, struct slice word)
{
    if (slice_equal(word, SLICE("*")))
        return &parent->star;
    return slice_equal(word, SLICE("#")) ? &parent->hash : NULL;
}

static struct node *add_child(struct trie *trie, struct node *parent, struct slice word)
{
    struct node *child = g_new(struct node, 1);
    *child =
        (struct node){.parent = parent, .word = slice_copy(word), .word_hash = hash_keyed(word, 0)};
    g_hash_table_add(trie->nodes, child);
    struct node **slot = wildcard_slot(parent, word);
    if (slot)
        *slot = child;
    else
        parent->literal_child_count++;
    return child;
}

static void add_binding(struct binding *binding)
{
    struct trie *trie = binding->source->route_index;
    if (!trie) {
        trie = binding->source->route_index = g_new0(struct trie, 1);
        trie->nodes = g_hash_table_new_full(hash_node, nodes_equal, free_node, NULL);
    }
    struct node *node = &trie->root;
    struct slice word;
    for (struct words words = words_of(binding->routing_key); next_word(&words, &word);) {
        struct node *child = find_child(trie, node, word);
        node = child ? child : add_child(trie, node, word);
    }
    binding->route_node = node;
    LIST_INSERT_HEAD(&node->bindings.all, binding, among_routes);
}

static bool is_unused(const struct node *node)
{
    return LIST_EMPTY(&node->bindings.all) && !node->star && !node->hash &&
           !node->literal_child_count;
}

static void remove_binding(struct binding *binding)
{
    struct trie *trie = binding->source->route_index;
    LIST_REMOVE(binding, among_routes);
    for (struct node *node = binding->route_node; node->parent && is_unused(node);) {
        struct node *parent = node->parent;
        struct node **slot = wildcard_slot(parent, node->word);
        if (slot)
            *slot = NULL;
        else
            parent->literal_child_count--;
        g_hash_table_remove(trie->nodes, node);
        node = parent;
    }
}

static void free_index(void *index)
{
    struct trie *trie = index;
    g_hash_table_destroy(trie->nodes);
    g_free(trie);
}

/* A # may match no word at all, so reaching a node also reaches its # child. */
static void enter(const struct trie *trie, struct buffer *frontier, struct node *node)
{
    for (; node && node->step != trie->step; node = node->hash) {
        node->step = trie->step;
        *BUFFER_PUSH(frontier, struct node *) = node;
    }
}

static void advance(struct trie *trie, const struct buffer *from, struct slice word,
                    struct buffer *to)
{
    trie->step++;
    buffer_truncate(to, 0);
    for (size_t i = 0; i < BUFFER_COUNT(from, struct node *); i++) {
        struct node *node = *BUFFER_ITEM(from, struct node *, i);
        if (node->parent && node->parent->hash == node)
            enter(trie, to, node);
        enter(trie, to, node->star);
        if (node->literal_child_count > 0)
            enter(trie, to, find_child(trie, node, word));
    }
}

static void match(struct routing *routing, struct exchange *exchange, struct slice routing_key)
{
    struct trie *trie = exchange->route_index;
    if (!trie)
        return;
    struct buffer *current = &routing->router->frontiers[0];
    struct buffer *next = &routing->router->frontiers[1];
    trie->step++;
    buffer_truncate(current, 0);
    enter(trie, current, &trie->root);

    struct slice word;
    for (struct words words = words_of(routing_key); next_word(&words, &word);) {
        advance(trie, current, word, next);
        struct buffer *used = current;
        current = next;
        next = used;
    }
    for (size_t i = 0; i < BUFFER_COUNT(current, struct node *); i++)
        routing_reach_all(routing, &(*BUFFER_ITEM(current, struct node *, i))->bindings);
}

const struct exchange_behaviour topic_behaviour = {.add = add_binding,
                                                   .remove = remove_binding,
                                                   .free_index = free_index,
                                                   .match = match,
                                                   .takes_extra_keys = true};
