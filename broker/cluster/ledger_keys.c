/* ledger_keys.c: the names of the keys in etcd, and what every write to it has in common. */
#include "broker/cluster/ledger_internal.h"

#include <inttypes.h>

#define CHARTER "cluster"
#define FAMILIES "keys/"

static struct key key_taking(char *text)
{
    return (struct key){text, slice_of_string(text)};
}

void key_clear(struct key *key)
{
    g_free(key->text);
}

struct key key_of(const struct ledger *ledger, int family, struct slice name)
{
    return key_taking(
        g_strdup_printf("%s" FAMILIES "%c/%.*s", ledger->prefix, family, SLICE_ARG(name)));
}

struct key key_of_charter(const struct ledger *ledger)
{
    return key_taking(g_strconcat(ledger->prefix, CHARTER, NULL));
}

struct key key_of_all(const struct ledger *ledger)
{
    return key_taking(g_strconcat(ledger->prefix, FAMILIES, NULL));
}

struct key key_of_witness(const struct ledger *ledger, uint64_t member, uint64_t generation)
{
    g_autofree char *name = g_strdup_printf("%016" PRIx64 "-%" PRIu64, member, generation);
    return key_of(ledger, FAMILY_WITNESS, slice_of_string(name));
}

int key_parse(const struct ledger *ledger, struct slice key, struct slice *name)
{
    struct reader reader = reader_of(key);
    read_bytes(&reader, strlen(ledger->prefix));
    bool is_ours = slice_equal(read_bytes(&reader, strlen(FAMILIES)), SLICE(FAMILIES));
    uint8_t family = read_u8(&reader);
    is_ours = is_ours && g_ascii_islower(family) && read_u8(&reader) == '/';
    *name = reader.rest;
    return is_ours && name->len <= LEDGER_LONGEST_NAME ? family : 0;
}

bool key_is_charter(const struct ledger *ledger, struct slice key)
{
    return slice_equal(slice_from(key, MIN(key.len, strlen(ledger->prefix))), SLICE(CHARTER));
}

struct charter charter_read(const struct etcd_pair *pair)
{
    struct reader reader = reader_of(pair->value);
    struct charter charter = {.revision = pair->revision};
    charter.format = read_u32(&reader);
    charter.id = read_u64(&reader);
    charter.generation = read_u64(&reader);
    charter.is_being_seeded = read_u8(&reader);
    return charter;
}

void charter_put(const struct ledger *ledger, struct etcd_transaction *transaction,
                 const struct charter *charter)
{
    AUTO_KEY key = key_of_charter(ledger);
    struct buffer value = {0};
    buffer_append_u32(&value, LEDGER_FORMAT);
    buffer_append_u64(&value, charter->id);
    buffer_append_u64(&value, charter->generation);
    buffer_append_u8(&value, charter->is_being_seeded);
    etcd_put(&transaction->then, key.slice, buffer_slice(&value));
    buffer_free(&value);
}

void ledger_sign(const struct ledger *ledger, struct etcd_transaction *transaction,
                 uint64_t generation)
{
    uint8_t member[sizeof(uint64_t)];
    store_u64(member, ledger->options.member);
    AUTO_KEY witness = key_of_witness(ledger, ledger->options.member, generation);
    AUTO_KEY head = key_of(ledger, FAMILY_HEAD, SLICE(""));
    etcd_put(&transaction->then, witness.slice, SLICE("."));
    etcd_put(&transaction->then, head.slice, slice_of(member, sizeof(member)));
}

void ledger_begin_write(const struct ledger *ledger, struct etcd_transaction *transaction)
{
    AUTO_KEY witness = key_of_witness(ledger, ledger->anchor.member, ledger->generation);
    etcd_require_at_least(transaction, witness.slice, revision_of_etcd(ledger->anchor.revision));
    ledger_sign(ledger, transaction, ledger->generation);
}

void ledger_require_unchanged(const struct ledger *ledger, struct etcd_transaction *transaction,
                              int family, struct slice name)
{
    AUTO_KEY key = key_of(ledger, family, name);
    etcd_require_revision(transaction, key.slice,
                          revision_of_etcd(ledger_read(ledger, family, name).revision));
}

struct id_name ledger_name_of_id(uint64_t id)
{
    struct id_name name;
    g_snprintf(name.text, sizeof(name.text), "%016" PRIx64, id);
    return name;
}

uint64_t ledger_id_of_name(struct slice name)
{
    uint64_t id = 0;
    for (size_t i = 0; i < name.len; i++) {
        int digit = g_ascii_xdigit_value((char)name.data[i]);
        if (digit < 0)
            return 0;
        id = id << 4 | (unsigned)digit;
    }
    return name.len == 16 ? id : 0;
}
