/* shared_apply.c: makes the tables follow the records, whichever node wrote them. */
#include "broker/catalog/shared.h"

#include "lib/amqp/table.h"
#include "lib/base/log.h"

static void take_effect(struct catalog *catalog, struct definition *subject)
{
    struct vhost *swept = definition_is_policy(subject->kind) && catalog->sharing->is_loaded
                              ? catalog_find_vhost(catalog, AS_ENTRY(subject)->key.vhost)
                              : NULL;
    effects_apply(catalog, subject);
    if (swept)
        sweep_start(catalog, swept);
}

static void delete_definition(struct catalog *catalog, struct definition *definition)
{
    definition->state = DEFINITION_DELETING;
    take_effect(catalog, definition);
}

static bool update(struct catalog *catalog, struct definition *definition, struct slice record)
{
    if (!definition_is_entry(definition))
        return true;
    struct entry *entry = AS_ENTRY(definition);
    struct entry_value *value = stored_form_value(catalog, &entry->key, record);
    if (!value)
        return false;
    if (json_equal(value->document, entry->value->document)) {
        entry_value_unref(value);
    } else {
        entry->next_value = value;
        take_effect(catalog, definition);
    }
    return true;
}

/* It has no record, so one that claims its name is damaged. */
static bool is_built_in(const struct definition *definition)
{
    return definition->id == 0;
}

static bool put(struct catalog *catalog, struct slice name, struct slice record, uint64_t revision)
{
    uint64_t id = stored_form_number(record, "id");
    struct definition *definition = record_find(catalog, record);
    if (definition && definition->id != id && !is_built_in(definition))
        delete_definition(catalog, g_steal_pointer(&definition));
    if (catalog_record_is_orphan(catalog, record))
        return false;

    bool is_new = !definition;
    if (is_new && amqp_table_is_valid(record))
        definition = stored_form_add(catalog, (unsigned)record_kind(record), id, record);
    if (!definition || (!is_new && !update(catalog, definition, record))) {
        log_error("ignoring the cluster's definition %.*s, which this release cannot read",
                  SLICE_ARG(name));
        return false;
    }
    definition->revision = revision;
    catalog->sharing->update_revision = MAX(catalog->sharing->update_revision, revision);
    if (is_new)
        take_effect(catalog, definition);
    return true;
}

static void note_run(struct sharing *sharing, struct slice name, struct slice record,
                     uint64_t revision)
{
    *BUFFER_PUSH(&sharing->highest_ids, uint64_t) = stored_form_number(record, "highest_id");
    slice_free(&sharing->users);
    sharing->users = slice_copy(amqp_table_get(record, SLICE("users"), AMQP_TABLE));
    sharing->users_revision = revision;
    sharing->update_revision = MAX(sharing->update_revision, revision);
    if (sharing->batch.count > 0 && slice_equal(name, slice_of_string(sharing->batch.run.text))) {
        sharing->batch_revision = revision;
        sharing->batch_was_written = slice_equal(record, sharing->batch.announcement);
    } else if (stored_form_number(record, "losses") > 0) {
        sharing->rival_losses = (unsigned)stored_form_number(record, "losses");
        g_snprintf(sharing->wanted.text, sizeof(sharing->wanted.text), "%.*s",
                   SLICE_ARG(amqp_table_get_string(record, "neediest")));
    }
}

static void note_if_proposed(struct sharing *sharing, struct slice name, struct slice value,
                             uint64_t revision)
{
    for (size_t i = 0; i < sharing->batch.count; i++) {
        const struct proposal *proposal = &sharing->batch.proposals[i];
        if (slice_equal(name, slice_of_string(proposal->name.text)) &&
            slice_equal(value, proposal->value))
            sharing->written_at[i] = revision;
    }
}

bool catalog_apply(struct catalog *catalog, struct slice name, struct slice value,
                   struct slice previous_value, uint64_t revision)
{
    struct sharing *sharing = catalog->sharing;
    if (value.len > 0 && record_kind(value) == 0) {
        note_run(sharing, name, value, revision);
        return true;
    }
    note_if_proposed(sharing, name, value, revision);
    if (sharing->rival_losses > 0 && slice_equal(name, slice_of_string(sharing->wanted.text))) {
        sharing->rival_losses = 0;
        ev_timer_stop(catalog->options.loop->ev, &sharing->courtesy);
    }

    catalog->planning = true;
    catalog->echoes = revision != sharing->batch_revision;
    if (revision == sharing->users_revision)
        catalog->acting_user = amqp_table_get(sharing->users, name, AMQP_STRING);
    bool counts = value.len == 0 || put(catalog, name, value, revision);
    struct definition *deleted = value.len == 0 ? record_find(catalog, previous_value) : NULL;
    if (deleted && !is_built_in(deleted) && deleted->id == stored_form_number(previous_value, "id"))
        delete_definition(catalog, deleted);
    catalog->acting_user = (struct slice){0};
    catalog->planning = catalog->echoes = false;
    return counts;
}

void catalog_end_update(struct catalog *catalog)
{
    struct sharing *sharing = catalog->sharing;
    /* Only now, or an id whose record is still to come would seem deleted. */
    for (size_t i = 0; i < BUFFER_COUNT(&sharing->highest_ids, uint64_t); i++)
        stored_form_note_id(catalog, *BUFFER_ITEM(&sharing->highest_ids, uint64_t, i));
    buffer_truncate(&sharing->highest_ids, 0);
    sharing->revision = sharing->update_revision;
    if (!sharing->is_loaded) {
        catalog_apply_policies(catalog);
        catalog->counts = (struct catalog_counts){0};
        sharing->is_loaded = true;
    }

    catalog->planning = true;
    if (sharing->batch_revision)
        batch_end(sharing);
    batch_give_way(sharing, sharing->rival_losses);
    sharing->rival_losses = 0;
    sharing_examine(catalog);
}

uint64_t catalog_revision(const struct catalog *catalog)
{
    return catalog->sharing ? catalog->sharing->revision : 0;
}
