/* member.h: a member's record in etcd, and what this node has observed of that member. Pure. */
#pragma once

#include "lib/base/buffer.h"

enum {
    MOST_MEMBERS = 64
};

/* The values are stored. */
enum member_state {
    MEMBER_RUNNING,
    MEMBER_STOPPED, /* by its own word */
    MEMBER_GONE,    /* by another's: it was heard neither on a link nor in etcd */
};

/* A running member puts its record right whenever another has changed it. */
struct member_record {
    uint64_t boot;
    enum member_state state;
    bool is_disc, is_draining;
    bool is_doubted; /* a new node wants its name */
    char name[256], host[256];
    uint16_t port, management_port;
    uint32_t clients; /* under autoheal, when it lost its first link */
    uint8_t lost_count;
    uint64_t lost[MOST_MEMBERS]; /* the boots of the running members to which it has no link */
    uint64_t seal;               /* of its cookie */
    uint64_t run; /* as in its membership; 0 in a record from before they were counted */
};

void member_record_append(struct buffer *out, const struct member_record *record);
bool member_record_parse(struct slice bytes, struct member_record *record);

/* Durations count only the time in which this node was awake. */
struct member {
    uint64_t id, revision;
    struct member_record record;

    bool is_self, is_linked, is_refused;
    uint64_t unlinked_ms;
    uint64_t unanswered_ms; /* since it last wrote its record, while this node's lists it as lost */
    bool is_loser, is_logged_as_parted;

    /* From its heartbeats. */
    uint64_t applied, known; /* revisions */
    uint64_t sent_at_ms;     /* by its clock; 0 before the first on this link */
    uint64_t granted_at_ms;  /* by this node's clock */
    bool is_fit, is_behind, has_memory_alarm, has_disk_alarm;
};

/* Every member, this node included, in the order of their ids. */
struct roster {
    struct member items[MOST_MEMBERS];
    size_t count;
};

#define ROSTER_EACH(each, roster)                                                                  \
    for (__auto_type(each) = &(roster)->items[0]; (each) < (roster)->items + (roster)->count;      \
         (each)++)

static inline bool member_is_running(const struct member *member)
{
    return member->record.state == MEMBER_RUNNING;
}

/* Whether both run, and the first one's record lists the second as lost. */
bool member_has_lost(const struct member *witness, const struct member *absent);

/* NULL if there is none. Adding and removing move the others. */
struct member *roster_find(struct roster *roster, uint64_t id);
struct member *roster_add(struct roster *roster, uint64_t id);
void roster_remove(struct roster *roster, struct member *member);

/* Of the members other than this one. */
struct member *roster_find_namesake(struct roster *roster, uint64_t id, const char *name);
bool roster_has_other_disc(const struct roster *roster, uint64_t id);
