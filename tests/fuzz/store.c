/* store.c: a data directory with any contents. Its checksums are right unless the input says
 * otherwise, as after a fault in the node that wrote it, or in its memory. */
#include "fuzz.h"

#include "broker/store/envelope.h"
#include "broker/store/journal_format.h"
#include "broker/store/segment.h"
#include "broker/store/sync_mark.h"

enum part {
    PART_ENVELOPE,
    PART_RAW,
    PART_PADDING,      /* to the end of the block */
    PART_SYNC_MARK,    /* a generation and an offset */
    PART_JOURNAL_FILE, /* a generation */
    PART_SEGMENT_FILE, /* an owner, a lane and a first sequence number */
    PARTS
};
enum {
    SALT = 7,
    MOST_TAKEN = 40,
    MOST_SPOOLS = 16
};

static void add_to_file(struct buffer *file, struct piece_of_input piece)
{
    if (piece.kind % PARTS == PART_RAW ||
        (piece.kind % PARTS == PART_ENVELOPE && !piece.bytes.len)) {
        buffer_append(file, piece.bytes);
        return;
    }
    size_t envelope = envelope_begin(file);
    if (piece.kind % PARTS == PART_PADDING) {
        buffer_append_u8(file, RECORD_PADDING);
        size_t rest = -buffer_len(file) % DISK_BLOCK_BYTES;
        memset(buffer_extend(file, rest), 0, rest);
    } else {
        buffer_append(file, piece.bytes);
    }
    envelope_seal(file, envelope, SALT);
}

static struct file_path path_of(struct piece_of_input piece)
{
    struct reader numbers = reader_of(piece.bytes);
    if (piece.kind % PARTS == PART_JOURNAL_FILE)
        return journal_file_path(&(struct journal_file){read_u64(&numbers), .salt = SALT});
    struct segment_file file = {.key.owner = read_u64(&numbers), .salt = SALT, .durable = true};
    file.key.lane = read_u64(&numbers);
    file.first_seq = read_u64(&numbers);
    return segment_path(&file);
}

static void write_sync_mark(struct disk *disk, struct reader numbers)
{
    struct journal_position position = {.generation = read_u64(&numbers)};
    position.offset = read_u64(&numbers);
    sync_marker_start(&(struct sync_marker){0}, disk, NULL, position);
}

static void write_files(struct disk *disk, struct slice input)
{
    struct file_path path = path_of((struct piece_of_input){.kind = PART_JOURNAL_FILE});
    struct buffer file = {0};
    struct reader reader = reader_of(input);
    for (bool has_more = true; has_more;) {
        struct piece_of_input piece;
        has_more = piece_next(&reader, &piece);
        if (has_more && piece.kind % PARTS < PART_JOURNAL_FILE) {
            if (piece.kind % PARTS == PART_SYNC_MARK)
                write_sync_mark(disk, reader_of(piece.bytes));
            else
                add_to_file(&file, piece);
            continue;
        }
        if (buffer_len(&file) > 0)
            assert_true(disk->write(disk, path.text, 0, buffer_slice(&file), &(struct error){0}));
        buffer_free(&file);
        path = path_of(piece);
    }
}

/* The reverse of write_files(), for one file. */
static void add_file(struct buffer *input, struct fake_disk *disk, const char *path)
{
    const char *name = strchr(path, '/') + 1;
    uint64_t numbers[4];
    bool is_journal = file_name_parse(name, JOURNAL_FILE_KIND, numbers, 2);
    if (!is_journal && !file_name_parse(name, SEGMENT_KIND_DURABLE, numbers, 4))
        return;
    size_t salt_index = is_journal ? 1 : 3;
    struct buffer named = {0};
    for (size_t i = 0; i < salt_index; i++)
        buffer_append_u64(&named, numbers[i]);
    piece_add(input, is_journal ? PART_JOURNAL_FILE : PART_SEGMENT_FILE, buffer_slice(&named));
    buffer_free(&named);

    const GByteArray *contents = fake_disk_contents(disk, path);
    for (struct slice rest = slice_of(contents->data, contents->len), payload;
         envelope_open(rest, numbers[salt_index], &payload);
         rest = slice_from(rest, ENVELOPE_HEADER_BYTES + payload.len)) {
        bool is_padding = is_journal && payload.data[0] == RECORD_PADDING;
        piece_add(input, is_padding ? PART_PADDING : PART_ENVELOPE,
                  is_padding ? (struct slice){0} : payload);
    }
}

static void make_directories(GPtrArray *seeds)
{
    for (unsigned variant = 0; variant < 8; variant++) {
        struct rig *rig = rig_new(variant);
        rig->options.memory_bytes = variant & 1 ? 600 : 256 * KIB;
        assert_true(rig_open(rig));
        rig_publish(rig, rig_spool(rig, 1), 0, 9, 16);
        rig_publish(rig, rig_spool(rig, 2), 0, 2, 16);
        struct spool_receipt first = rig_take(rig, rig_spool(rig, 1), 0, 16);
        spool_set_returns(rig_spool(rig, 1), first.seq, 1);
        rig_consume(rig, rig_spool(rig, 1), 1, 3, 16);
        rig_sync(rig);
        if (variant & 2)
            rig_restart(rig, rig_stop);
        (variant & 4 ? rig_stop : rig_kill)(rig);

        struct buffer input = {0};
        const struct journal_position mark = sync_mark_read(rig->options.disk);
        uint8_t numbers[2 * sizeof(uint64_t)];
        store_u64(store_u64(numbers, mark.generation), mark.offset);
        piece_add(&input, PART_SYNC_MARK, slice_of(numbers, sizeof(numbers)));
        g_auto(GStrv) paths = fake_disk_paths(rig->disk, "");
        for (char **path = paths; *path; path++) {
            if (strchr(*path, '/'))
                add_file(&input, rig->disk, *path);
        }
        seed_take(seeds, &input);
        rig_free(rig);
    }
}

static void keep_spool(void *spools, struct spool *spool)
{
    g_ptr_array_add(spools, spool);
}

static void take_some(struct rig *rig, struct spool *spool)
{
    for (unsigned i = 0; i < MOST_TAKEN && spool_ready_count(spool) > 0; i++) {
        struct message *head = rig_get(rig, spool, spool_head(spool));
        if (!head)
            continue;
        message_unref(message_with_header(head, "x-delivery-count", 1));
        spool_settle(spool, spool_take(spool, head));
        message_unref(head);
    }
}

struct newcomer {
    struct spool_key key;
    uint64_t seq;
};

/* False if it refuses the directory, for which there is only one good reason. */
static bool recover(struct rig *rig, GPtrArray *spools)
{
    rig->store = store_open(&rig->options, &rig->error);
    if (rig->store)
        store_each_recovered(rig->store, keep_spool, spools);
    else if (!strstr(rig->error.text, "impossible number"))
        fail_msg("%s", rig->error.text);
    return rig->store;
}

/* The node starts, serves what it can, and keeps what it is given from then on. */
static void run_journal(struct slice input)
{
    struct rig *rig = rig_new(0);
    write_files(rig->options.disk, input);
    g_autoptr(GPtrArray) spools = g_ptr_array_new();
    struct newcomer newcomers[MOST_SPOOLS];
    if (!recover(rig, spools)) {
        rig_free(rig);
        return;
    }
    size_t count = MIN(spools->len, MOST_SPOOLS);
    for (size_t i = 0; i < count; i++) {
        struct message *message = rig_message(i, 8);
        take_some(rig, spools->pdata[i]);
        newcomers[i] = (struct newcomer){spool_get_key(spools->pdata[i]),
                                         spool_append(spools->pdata[i], message)};
        message_unref(message);
    }
    rig_tick(rig, 2);
    assert_int_equal(rig_sync(rig), STORE_SYNC_DONE);
    rig_kill(rig);

    g_ptr_array_set_size(spools, 0);
    bool has_recovered = recover(rig, spools);
    for (size_t i = 0; has_recovered && i < count; i++) {
        guint at = 0;
        while (at < spools->len &&
               !spool_key_equal(spool_get_key(spools->pdata[at]), newcomers[i].key))
            at++;
        assert_true(at < spools->len);
        struct message *message = rig_get(rig, spools->pdata[at], newcomers[i].seq);
        rig_check_message(message, i, 8);
        message_unref(message);
    }
    rig_free(rig);
}

const struct fuzz_target journal_target = {"journal", make_directories, run_journal, 400, true};

static void make_segments(GPtrArray *seeds)
{
    struct buffer input = {0};
    for (uint64_t seq = 0; seq < 6; seq++) {
        struct message *message = rig_message(seq, seq * 30);
        struct buffer payload = {0};
        buffer_append_u64(&payload, seq);
        message_encode(&payload, message);
        piece_add(&input, seq == 3 ? PART_RAW : PART_ENVELOPE, buffer_slice(&payload));
        seed_add(seeds, buffer_slice(&input));
        buffer_free(&payload);
        message_unref(message);
    }
    buffer_free(&input);
}

static struct buffer read_seqs(struct disk *disk, const struct segment_file *file, size_t chunk)
{
    struct buffer entries = {0};
    struct buffer seqs = {0};
    for (struct segment_mark mark = {0}; mark.offset < file->size;)
        assert_true(segment_read(disk, file, &mark, 0, chunk, &entries, NULL, &(struct error){0}));
    for (size_t i = 0; i < BUFFER_COUNT(&entries, struct segment_entry); i++)
        buffer_append_u64(&seqs, BUFFER_ITEM(&entries, struct segment_entry, i)->seq);
    segment_entries_free(&entries);
    return seqs;
}

/* A file holds the same messages whatever it is read in, and after it has been compacted. */
static void run_segment(struct slice input)
{
    g_autoptr(GRand) rand = g_rand_new_with_seed(0);
    struct fake_disk *fake = fake_disk_new(rand);
    struct disk *disk = &fake->disk;
    struct buffer bytes = {0};
    struct piece_of_input piece;
    for (struct reader reader = reader_of(input); piece_next(&reader, &piece);) {
        piece.kind %= PART_PADDING;
        add_to_file(&bytes, piece);
    }
    struct segment_file file = {.salt = SALT, .size = buffer_len(&bytes), .durable = true};
    struct error error;
    assert_true(disk->write(disk, segment_path(&file).text, 0, buffer_slice(&bytes), &error));
    struct buffer whole = read_seqs(disk, &file, MIB);
    struct buffer chunked = read_seqs(disk, &file, 100);
    assert_slice_equal(buffer_slice(&chunked), buffer_slice(&whole));

    struct range_set all = {0};
    range_set_add(&all, RANGE_ALL);
    assert_true(segment_compact(disk, &file, &all, &error));
    struct buffer compacted = read_seqs(disk, &file, MIB);
    assert_slice_equal(buffer_slice(&compacted), buffer_slice(&whole));

    range_set_free(&all);
    buffer_free(&bytes);
    buffer_free(&whole);
    buffer_free(&chunked);
    buffer_free(&compacted);
    fake_disk_free(fake);
}

const struct fuzz_target segment_target = {"segment", make_segments, run_segment, 1000, true};
