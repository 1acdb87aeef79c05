#include "broker/session/admission.h"

#include "broker/dispatch/dispatch.h"
#include "lib/amqp/table.h"

G_NO_INLINE static bool parse_expiration(struct slice text, uint64_t *ttl_ms,
                                         struct amqp_refusal *refusal)
{
    char digits[UINT8_MAX + 1];
    *slice_put((uint8_t *)digits, text) = '\0';
    char *end;
    int64_t value = g_ascii_strtoll(digits, &end, 10);

    g_autofree char *fault = NULL;
    if (end == digits || g_ascii_isspace(*digits))
        fault = g_strdup("no_integer");
    else if (end != digits + text.len)
        fault = g_strdup_printf("{leftover_string,\"%s\"}", end);
    else if (value < 0 || (uint64_t)value > LONGEST_TTL_MS)
        fault =
            g_strdup_printf("{%s,%s}", value < 0 ? "value_negative" : "value_too_large", digits);
    *ttl_ms = (uint64_t)value;
    return !fault || amqp_refuse(refusal, AMQP_PRECONDITION_FAILED, "invalid expiration '%s': %s",
                                 digits, fault);
}

static bool check_user_id(const struct amqp_properties *properties, const struct access *publisher,
                          struct amqp_refusal *refusal)
{
    struct slice claimed = amqp_properties_get(properties, AMQP_USER_ID);
    return !amqp_properties_has(properties, AMQP_USER_ID) ||
           slice_equal(claimed, publisher->user) || access_has_role(publisher, ROLE_IMPERSONATOR) ||
           amqp_refuse(refusal, AMQP_PRECONDITION_FAILED,
                       "user_id property set to '%.*s' but authenticated user was '%.*s'",
                       SLICE_ARG(claimed), SLICE_ARG(publisher->user));
}

static bool collect_extra_keys(struct slice headers, struct buffer *keys, bool *has_bcc,
                               struct amqp_refusal *refusal)
{
    struct amqp_field header;
    for (struct reader reader = reader_of(headers); amqp_table_next(&reader, &header);) {
        bool is_bcc = slice_equal(header.name, SLICE("BCC"));
        if (!is_bcc && !slice_equal(header.name, SLICE("CC")))
            continue;
        if (header.value.type != AMQP_ARRAY)
            return amqp_refuse(refusal, AMQP_PRECONDITION_FAILED,
                               "invalid message: {unacceptable_type_in_header,\"%.*s\",%s}",
                               SLICE_ARG(header.name), amqp_type_name(header.value.type));
        *has_bcc |= is_bcc;
        struct amqp_value key;
        for (struct reader array = reader_of(header.value.bytes); amqp_array_next(&array, &key);) {
            if (key.type == AMQP_STRING && key.bytes.len <= UINT8_MAX)
                buffer_append_short_string(keys, key.bytes);
        }
    }
    return true;
}

static void encode_changed(struct buffer *out, struct amqp_properties *properties, bool has_bcc)
{
    struct buffer headers = {0};
    if (has_bcc) {
        amqp_table_copy_except(&headers, properties->values[AMQP_HEADERS],
                               (const char *const[]){"BCC", NULL});
        amqp_properties_set(properties, AMQP_HEADERS, buffer_slice(&headers));
    }
    amqp_properties_encode(out, properties);
    buffer_free(&headers);
}

/* For the few messages whose headers or reply address need a closer look. */
G_NO_INLINE static struct message *begin_with_care(const struct admission *admission,
                                                   struct amqp_properties *properties,
                                                   struct message_parts *parts,
                                                   struct amqp_refusal *refusal)
{
    bool wants_reply =
        slice_equal(amqp_properties_get(properties, AMQP_REPLY_TO), SLICE(REPLY_TO_NAME));
    if (wants_reply && admission->reply_address.len == 0) {
        amqp_refuse(refusal, AMQP_PRECONDITION_FAILED, "fast reply consumer does not exist");
        return NULL;
    }
    if (wants_reply)
        amqp_properties_set(properties, AMQP_REPLY_TO, admission->reply_address);

    struct buffer keys = {0};
    struct buffer changed = {0};
    struct message *message = NULL;
    bool has_bcc = false;
    if (collect_extra_keys(amqp_properties_get(properties, AMQP_HEADERS), &keys, &has_bcc,
                           refusal)) {
        if (wants_reply || has_bcc) {
            encode_changed(&changed, properties, has_bcc);
            parts->properties = buffer_slice(&changed);
        }
        parts->extra_keys = buffer_slice(&keys);
        message = message_begin(parts, admission->body_room);
    }
    buffer_free(&keys);
    buffer_free(&changed);
    return message;
}

struct message *admit_message(const struct admission *admission, struct amqp_refusal *refusal)
{
    struct amqp_properties properties;
    uint64_t ttl_ms = MESSAGE_NO_TTL;
    if (!amqp_properties_decode(admission->properties, &properties)) {
        amqp_refuse(refusal, AMQP_FRAME_ERROR,
                    "cannot decode the properties: they are malformed, or a header is nested more "
                    "than %d deep",
                    AMQP_TABLE_MAX_DEPTH);
        return NULL;
    }
    if (!check_user_id(&properties, admission->publisher, refusal) ||
        (amqp_properties_has(&properties, AMQP_EXPIRATION) &&
         !parse_expiration(properties.values[AMQP_EXPIRATION], &ttl_ms, refusal)))
        return NULL;

    struct message_parts parts = {.exchange = admission->exchange,
                                  .routing_key = admission->routing_key,
                                  .properties = admission->properties};
    bool needs_care = amqp_properties_has(&properties, AMQP_HEADERS) ||
                      amqp_properties_has(&properties, AMQP_REPLY_TO);
    struct message *message = needs_care ? begin_with_care(admission, &properties, &parts, refusal)
                                         : message_begin(&parts, admission->body_room);
    if (message) {
        message->ttl_ms = ttl_ms;
        message->priority = amqp_properties_get_byte(&properties, AMQP_PRIORITY);
        message->persistent =
            amqp_properties_get_byte(&properties, AMQP_DELIVERY_MODE) == AMQP_PERSISTENT;
    }
    return message;
}
