#include "broker/manage/loader.h"

#include "broker/catalog/import.h"
#include "broker/manage/changes.h"
#include "lib/base/clock.h"

enum {
    SLICE_NS = 1000 * 1000,
    LONGEST_QUOTED_NAME = 60
};

#define DIGEST_KEY                                                                                 \
    (&(struct entry_key){DEFINITION_GLOBAL_PARAMETER, .name = SLICE("imported_definition_hash")})

/* In the order in which they are made. */
static const struct section {
    const char *name;
    enum definition_kind kind;
    const char *scope_member, *name_member; /* which give those parts of the key, if it has them */
    enum {
        OF_NODE,
        OF_VHOST,
        OF_USER_IN_VHOST
    } home;
} sections[] = {
    {"users", DEFINITION_USER, NULL, "name", OF_NODE},
    {"vhosts", DEFINITION_VHOST, NULL, "name", OF_NODE},
    {"permissions", DEFINITION_PERMISSION, "user", NULL, OF_USER_IN_VHOST},
    {"topic_permissions", DEFINITION_TOPIC_PERMISSION, "user", "exchange", OF_USER_IN_VHOST},
    {"global_parameters", DEFINITION_GLOBAL_PARAMETER, NULL, "name", OF_NODE},
    {"policies", DEFINITION_POLICY, NULL, "name", OF_VHOST},
    {"parameters", DEFINITION_PARAMETER, "component", "name", OF_VHOST},
    {"exchanges", DEFINITION_EXCHANGE, NULL, "name", OF_VHOST},
    {"queues", DEFINITION_QUEUE, NULL, "name", OF_VHOST},
    {"bindings", DEFINITION_BINDING, "source", "destination", OF_VHOST},
};

struct place {
    size_t section, item;
};

struct loader {
    struct loader_options options;
    struct import *import; /* NULL once it has ended */
    struct task task;
    struct place next;
    struct buffer places; /* where each change of the import came from */
    GStringChunk *storage;
};

static json_t *items_of(const struct loader *loader, size_t section)
{
    return json_object_get(loader->options.file, sections[section].name);
}

static void append_member(GString *text, const json_t *item, const char *member)
{
    const char *value = member ? json_string_value(json_object_get(item, member)) : NULL;
    if (value)
        g_string_append_printf(text, ", %s '%.*s'", member, LONGEST_QUOTED_NAME, value);
}

/* As "queues[3], name 'orders', vhost '/': ...". */
static void fail(struct loader *loader, struct place place, struct error *error)
{
    const struct section *section = &sections[place.section];
    const json_t *item = json_array_get(items_of(loader, place.section), place.item);
    g_autoptr(GString) text = g_string_new(section->name);
    if (item)
        g_string_append_printf(text, "[%zu]", place.item);
    append_member(text, item, section->scope_member);
    append_member(text, item, section->name_member);
    append_member(text, item, "vhost");
    error_wrap(error, "%s", text->str);
    loader->options.done(loader->options.context, error);
}

static void add(struct loader *loader, const struct change *change)
{
    *BUFFER_PUSH(&loader->places, struct place) = loader->next;
    import_add(loader->import, change);
}

/* Until 3.6, RabbitMQ had only MD5, and its files did not say so. */
static void name_old_algorithm(const struct loader *loader, const struct input *user)
{
    const char *version =
        json_string_value(json_object_get(loader->options.file, "rabbit_version"));
    if (version && *version && strverscmp(version, "3.6") < 0 &&
        input_member(user, "password_hash") && !input_member(user, "hashing_algorithm"))
        json_object_set_new(user->object, "hashing_algorithm",
                            json_string(password_algorithm_names[PASSWORD_MD5]));
}

static bool add_entry(struct loader *loader, const struct input *input, const struct entry_key *key)
{
    if (key->kind == DEFINITION_USER)
        name_old_algorithm(loader, input);
    struct change change;
    if (!change_read_entry(input, key, &change))
        return false;
    change.user = loader->options.user;
    add(loader, &change);
    if (key->kind == DEFINITION_VHOST && change.user.len &&
        !catalog_find_vhost(loader->options.catalog, key->name)) {
        change = change_granting_all(key->name, change.user);
        add(loader, &change);
    }
    return true;
}

static bool read_destination_type(const struct input *input, bool *is_exchange)
{
    struct slice type = {0};
    if (!input_string(input, "destination_type", &type))
        return false;
    *is_exchange = slice_equal(type, SLICE("exchange"));
    return *is_exchange || slice_equal(type, SLICE("queue")) ||
           error_set(input->error, "'destination_type' must be \"queue\" or \"exchange\"");
}

/* What the broker makes by itself is passed over, since files made from listings hold that too. */
static bool add_item(struct loader *loader, const struct input *input, const struct entry_key *key)
{
    struct change change = {.vhost = key->vhost, .name = key->name, .durable = true};
    bool is_valid = false;
    if (key->kind == DEFINITION_QUEUE) {
        is_valid = change_read_queue(input, &change);
    } else if (key->kind == DEFINITION_EXCHANGE) {
        if (key->name.len == 0 || slice_starts_with(key->name, SLICE("amq.")))
            return true;
        is_valid = input_require(input, "type", NULL) && change_read_exchange(input, &change);
    } else if (key->kind == DEFINITION_BINDING) {
        if (key->scope.len == 0 &&
            slice_equal(key->name, json_slice(input_member(input, "routing_key"))))
            return true;
        change.source = key->scope;
        is_valid = read_destination_type(input, &change.to_exchange) &&
                   change_read_binding(input, &change);
    } else {
        return add_entry(loader, input, key);
    }
    if (is_valid)
        add(loader, &change);
    return is_valid;
}

static bool read_key_part(const struct input *input, const char *member, struct slice *part)
{
    return !member || input_required_name(input, member, part);
}

static bool read_item(struct loader *loader, const struct section *section, json_t *item,
                      struct error *error)
{
    if (!json_is_object(item))
        return error_set(error, "it must be an object");
    g_string_chunk_clear(loader->storage);
    const struct input input = {item, loader->storage, error};
    struct entry_key key = {section->kind, .vhost = loader->options.vhost};
    bool names_vhost = section->home != OF_NODE && key.vhost.len == 0;
    return read_key_part(&input, names_vhost ? "vhost" : NULL, &key.vhost) &&
           read_key_part(&input, section->scope_member, &key.scope) &&
           read_key_part(&input, section->name_member, &key.name) && add_item(loader, &input, &key);
}

/* Reads one item, or goes on to the next section. */
static bool advance(struct loader *loader, struct error *error)
{
    const struct section *section = &sections[loader->next.section];
    bool is_wanted = loader->options.vhost.len == 0 || section->home == OF_VHOST;
    json_t *items = is_wanted ? items_of(loader, loader->next.section) : NULL;
    if (items && !json_is_array(items) && !json_is_null(items))
        return error_set(error, "it must be an array");
    json_t *item = json_array_get(items, loader->next.item);
    if (item && !read_item(loader, section, item, error))
        return false;
    loader->next = item ? (struct place){loader->next.section, loader->next.item + 1}
                        : (struct place){loader->next.section + 1, 0};
    return true;
}

static void on_imported(void *context, const struct amqp_refusal *refusal, size_t index)
{
    struct loader *loader = context;
    loader->import = NULL;
    if (!refusal) {
        loader->options.done(loader->options.context, NULL);
        return;
    }
    struct error error;
    error_set(&error, "%s", amqp_refusal_reason(refusal));
    fail(loader, *BUFFER_ITEM(&loader->places, struct place, index), &error);
}

bool loader_has_imported(const struct catalog *catalog, struct slice digest)
{
    const struct entry *stored = catalog_find_entry(catalog, DIGEST_KEY);
    return stored && digest.len > 0 &&
           slice_equal(digest, json_slice(json_object_get(stored->value->document, "value")));
}

/* It comes last, so that an import which a crash cuts short is made again. */
static void add_digest(struct loader *loader)
{
    const struct change change = change_merging(
        DIGEST_KEY, json_pack("{so}", "value", json_from_bytes(loader->options.digest)),
        loader->storage);
    loader->next = (struct place){.item = SIZE_MAX};
    while (sections[loader->next.section].kind != change.entry_kind)
        loader->next.section++;
    add(loader, &change);
}

static void read_slice(struct task *task)
{
    struct loader *loader = CONTAINER_OF(task, struct loader, task);
    uint64_t deadline_ns = clock_monotonic_ns() + SLICE_NS;
    while (loader->next.section < G_N_ELEMENTS(sections)) {
        struct error error;
        if (clock_monotonic_ns() > deadline_ns) {
            loop_yield(loader->options.loop, task);
            return;
        }
        if (!advance(loader, &error)) {
            fail(loader, loader->next, &error);
            return;
        }
    }
    if (loader->options.digest.len > 0)
        add_digest(loader);
    if (loader->options.only_checks)
        import_only_rehearse(loader->import);
    import_start(loader->import, on_imported, loader);
}

struct loader *loader_start(const struct loader_options *options)
{
    struct loader *loader = g_new(struct loader, 1);
    *loader = (struct loader){.options = *options,
                              .import = import_new(options->catalog),
                              .task.run = read_slice,
                              .storage = g_string_chunk_new(KIB)};
    loop_yield(options->loop, &loader->task);
    return loader;
}

void loader_free(struct loader *loader)
{
    task_cancel(&loader->task);
    g_clear_pointer(&loader->import, import_abandon);
    buffer_free(&loader->places);
    g_string_chunk_free(loader->storage);
    g_free(loader);
}
