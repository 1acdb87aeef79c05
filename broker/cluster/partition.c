#include "broker/cluster/partition.h"

static bool is_out_of_reach(const struct member *member)
{
    return !member->is_linked && member->unlinked_ms >= PARTITION_GRACE_MS;
}

bool partition_should_list(const struct member *self, const struct member *member)
{
    return member_is_running(member) && !member->is_linked &&
           (is_out_of_reach(member) || member->is_refused || member_has_lost(member, self) ||
            member_has_lost(self, member));
}

bool partition_is_between(const struct member *a, const struct member *b)
{
    return member_has_lost(a, b) && member_has_lost(b, a);
}

bool partition_should_give_up(const struct roster *roster, const struct member *self,
                              const struct member *member)
{
    ROSTER_EACH (witness, roster) {
        if (witness->is_linked && !member_has_lost(witness, member))
            return false;
    }
    bool seems_ended = member->is_refused && !member_has_lost(member, self);
    return member->unanswered_ms >=
           (seems_ended ? PARTITION_GONE_IF_REFUSED_MS : PARTITION_GONE_MS);
}

static size_t count_rivals(const struct roster *roster, const struct member *member)
{
    size_t count = 0;
    ROSTER_EACH (other, roster)
        count += !other->is_loser && partition_is_between(member, other);
    return count;
}

static bool is_cheaper_to_lose(const struct member_record *a, const struct member_record *b)
{
    if (a->is_draining != b->is_draining)
        return a->is_draining;
    return a->clients != b->clients ? a->clients < b->clients : strcmp(a->name, b->name) > 0;
}

static struct member *find_next_loser(struct roster *roster)
{
    struct member *worst = NULL;
    size_t most = 0;
    ROSTER_EACH (member, roster) {
        size_t rivals = member->is_loser ? 0 : count_rivals(roster, member);
        if (rivals > most ||
            (worst && rivals == most && is_cheaper_to_lose(&member->record, &worst->record))) {
            worst = member;
            most = rivals;
        }
    }
    return worst;
}

void partition_choose_losers(struct roster *roster)
{
    ROSTER_EACH (member, roster)
        member->is_loser = false;
    for (struct member *loser; (loser = find_next_loser(roster));)
        loser->is_loser = true;
}

static size_t count_unlinked_rivals(const struct roster *roster, const struct member *self)
{
    size_t count = 0;
    ROSTER_EACH (member, roster)
        count += !member->is_linked && partition_is_between(self, member);
    return count;
}

bool partition_has_lost(const struct roster *roster, const struct member *self)
{
    return self->is_loser && count_unlinked_rivals(roster, self) > 0;
}

/* Members that have stopped or died are no other side. Without etcd, silent ones may be. */
static const char *judge_minority(const struct roster *roster, const struct member *self,
                                  bool has_lost, bool reaches_etcd)
{
    size_t near = 0;
    size_t silent = 0;
    ROSTER_EACH (member, roster) {
        near += member_is_running(member) && !is_out_of_reach(member);
        silent += member_is_running(member) && is_out_of_reach(member) && !member->is_refused;
    }
    if (!reaches_etcd && silent > 0 && 2 * near <= roster->count)
        return "it reaches neither etcd nor a majority of the members";
    if (has_lost && count_unlinked_rivals(roster, self) >= near)
        return "it is on the smaller side of a network partition";
    return NULL;
}

static const char *judge_needed_nodes(const struct roster *roster, GStrv names)
{
    bool knows_any = false;
    ROSTER_EACH (member, roster) {
        if (!g_strv_contains((const char *const *)names, member->record.name))
            continue;
        if (!is_out_of_reach(member))
            return NULL;
        knows_any = true;
    }
    return knows_any ? "it reaches none of the nodes that pause_if_all_down names" : NULL;
}

const char *partition_reason_to_pause(const struct roster *roster, const struct member *self,
                                      const struct cluster_config *config, bool has_lost,
                                      bool reaches_etcd)
{
    if (config->partition_mode == PARTITION_PAUSE_MINORITY)
        return judge_minority(roster, self, has_lost, reaches_etcd);
    if (config->partition_mode == PARTITION_PAUSE_IF_ALL_DOWN)
        return judge_needed_nodes(roster, config->needed_nodes);
    return NULL;
}

bool partition_uses_autoheal(const struct cluster_config *config)
{
    return config->partition_mode == PARTITION_AUTOHEAL ||
           (config->partition_mode == PARTITION_PAUSE_IF_ALL_DOWN && config->recovers_by_autoheal);
}
