/* effects.c: what a planned change does, to the database and then to the tables, and all that goes
 * with a deleted definition. */
#include "broker/catalog/internal.h"

typedef void doomed_visitor(struct catalog *catalog, struct definition *definition, void *context);

/* Each of these visits what belongs to a definition, and then the definition. The visitor may free
 * what it is given. */

static void each_with_destination(struct catalog *catalog, struct destination *destination,
                                  doomed_visitor *visit, void *context)
{
    struct binding *next;
    for (struct binding *binding = TAILQ_FIRST(&destination->inbound); binding; binding = next) {
        next = TAILQ_NEXT(binding, among_inbound);
        visit(catalog, &binding->definition, context);
    }
    next =
        destination_is_queue(destination) ? NULL : TAILQ_FIRST(&AS_EXCHANGE(destination)->outbound);
    for (struct binding *binding = next; binding; binding = next) {
        next = TAILQ_NEXT(binding, among_outbound);
        visit(catalog, &binding->definition, context);
    }
    visit(catalog, &destination->definition, context);
}

static void each_in_table(struct catalog *catalog, GHashTable *table, doomed_visitor *visit,
                          void *context)
{
    GList *destinations = g_hash_table_get_values(table);
    for (const GList *item = destinations; item; item = item->next)
        each_with_destination(catalog, item->data, visit, context);
    g_list_free(destinations);
}

static void each_with_entry(struct catalog *catalog, struct entry *entry, doomed_visitor *visit,
                            void *context)
{
    if (entry->definition.kind == DEFINITION_VHOST) {
        each_in_table(catalog, AS_VHOST(entry)->queues, visit, context);
        each_in_table(catalog, AS_VHOST(entry)->exchanges, visit, context);
    }
    g_autoptr(GPtrArray) dependants = registry_dependants(catalog, entry);
    for (guint i = 0; i < dependants->len; i++)
        visit(catalog, dependants->pdata[i], context);
    visit(catalog, &entry->definition, context);
}

static void each_doomed(struct catalog *catalog, struct definition *subject, doomed_visitor *visit,
                        void *context)
{
    if (definition_is_entry(subject))
        each_with_entry(catalog, AS_ENTRY(subject), visit, context);
    else if (subject->kind == DEFINITION_BINDING)
        visit(catalog, subject, context);
    else
        each_with_destination(catalog, AS_DESTINATION(subject), visit, context);
}

static void write_deletion(struct catalog *catalog G_GNUC_UNUSED, struct definition *definition,
                           void *writes)
{
    stored_form_delete(writes, definition);
}

void effects_give_home(struct catalog *catalog, struct definition *subject)
{
    if (!catalog->choose_home || !definition_holds_messages(subject))
        return;
    struct destination *destination = AS_DESTINATION(subject);
    struct buffer home = {0};
    sweep_one(catalog, destination);
    catalog->choose_home(catalog->chooser_context, destination, &home);
    destination->home = slice_copy(buffer_slice(&home));
    buffer_free(&home);
}

void effects_write(struct catalog *catalog, struct buffer *writes, struct definition *subject)
{
    if (subject->state == DEFINITION_DELETING)
        each_doomed(catalog, subject, write_deletion, writes);
    else
        stored_form_put(catalog, writes, subject);
}

void effects_remove(struct catalog *catalog, struct definition *definition)
{
    const struct exchange *source =
        definition->kind == DEFINITION_BINDING ? AS_BINDING(definition)->source : NULL;
    catalog->counts.queues_deleted += definition->kind == DEFINITION_QUEUE;
    CATALOG_TELL(catalog, removed, definition);
    registry_remove(catalog, definition);
    if (source && source->base.auto_delete && TAILQ_EMPTY(&source->outbound))
        submission_add_deletion(catalog, &source->base);
}

static void remove_one(struct catalog *catalog, struct definition *definition,
                       void *context G_GNUC_UNUSED)
{
    effects_remove(catalog, definition);
}

static void activate(struct catalog *catalog, struct definition *subject)
{
    subject->state = DEFINITION_ACTIVE;
    catalog->counts.queues_created += subject->kind == DEFINITION_QUEUE;
    if (subject->kind == DEFINITION_QUEUE || subject->kind == DEFINITION_EXCHANGE)
        sweep_one(catalog, AS_DESTINATION(subject));
    CATALOG_TELL(catalog, added, subject);
}

void effects_apply(struct catalog *catalog, struct definition *subject)
{
    if (subject->state == DEFINITION_CREATING) {
        activate(catalog, subject);
    } else if (subject->state == DEFINITION_DELETING && subject->kind == DEFINITION_VHOST) {
        demolition_start(catalog, AS_VHOST(AS_ENTRY(subject)));
    } else if (subject->state == DEFINITION_DELETING) {
        each_doomed(catalog, subject, remove_one, NULL);
    } else {
        struct entry *entry = AS_ENTRY(subject);
        entry->previous_value = entry->value;
        entry->value = g_steal_pointer(&entry->next_value);
        CATALOG_TELL(catalog, changed, subject);
        g_clear_pointer(&entry->previous_value, entry_value_unref);
    }
}

void effects_undo(struct catalog *catalog, struct definition *subject)
{
    if (subject->state == DEFINITION_CREATING) {
        CATALOG_TELL(catalog, discarded, subject);
        registry_remove(catalog, subject);
    } else if (subject->state == DEFINITION_DELETING) {
        subject->state = DEFINITION_ACTIVE;
    } else {
        g_clear_pointer(&AS_ENTRY(subject)->next_value, entry_value_unref);
    }
}
