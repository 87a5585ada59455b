#include "config/access.h"

#include <errno.h>
#include <grp.h>
#include <limits.h>
#include <pwd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "common/log.h"
#include "common/units.h"

static bool id_list_add(struct id_list *list, id_t id)
{
    id_t *ids = reallocarray(list->ids, list->count + 1, sizeof *ids);
    if (ids == NULL) {
        return false;
    }
    ids[list->count++] = id;
    list->ids = ids;
    return true;
}

static bool id_list_has(const struct id_list *list, id_t id)
{
    for (size_t i = 0; i < list->count; i++) {
        if (list->ids[i] == id) {
            return true;
        }
    }
    return false;
}

/* Returns the start of a message that the name ends, or NULL. */
static const char *name_list_add(struct name_list *list, const char *name)
{
    if (strlen(name) >= PEER_NAME_SIZE) {
        return "a client's name takes at most 64 bytes, unlike";
    }
    void *names = reallocarray(list->names, list->count + 1, sizeof *list->names);
    if (names == NULL) {
        return "out of memory at";
    }
    list->names = names;
    memcpy(list->names[list->count++], name, strlen(name) + 1);
    return NULL;
}

static bool name_list_has(const struct name_list *list, const char *name)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->names[i], name) == 0) {
            return true;
        }
    }
    return false;
}

static bool parse_id(const char *text, id_t *id)
{
    uint64_t number = 0;
    if (!parse_number(text, 0, UINT32_MAX - 1, &number)) {
        return false;
    }
    *id = (id_t)number;
    return true;
}

/* Only one thread at a time reads a config, so the static results of getpwnam() are safe. */
bool find_user(const char *name, id_t *id)
{
    if (parse_id(name, id)) {
        return true;
    }
    const struct passwd *user = getpwnam(name);
    if (user != NULL) {
        *id = user->pw_uid;
    }
    return user != NULL;
}

bool find_group(const char *name, id_t *id)
{
    if (parse_id(name, id)) {
        return true;
    }
    const struct group *group = getgrnam(name);
    if (group != NULL) {
        *id = group->gr_gid;
    }
    return group != NULL;
}

/* What does not fit becomes "...". */
static void summarise(struct rule *rule, const char *before, const char *text, const char *after)
{
    char escaped[RULE_SUMMARY_SIZE + 8];
    log_escape(escaped, sizeof escaped, text);
    size_t used = strlen(rule->summary);
    size_t room = sizeof rule->summary - used;
    if (strstr(rule->summary, " ...") != NULL) {
        return;
    }
    if (strlen(before) + strlen(escaped) + strlen(after) + sizeof " ..." <= room) {
        stpcpy(stpcpy(stpcpy(rule->summary + used, before), escaped), after);
    } else {
        snprintf(rule->summary + used, room, " ...");
    }
}

/* A line replaces an earlier one of its name, as a flag does the file's. */
static void summarise_setting(struct rule *rule, const char *name)
{
    char start[RULE_NAME_SIZE];
    snprintf(start, sizeof start, " %s=", name);
    char *earlier = strcmp(name, "clients") != 0 ? strstr(rule->summary, start) : NULL;
    if (earlier != NULL) {
        const char *rest = strchrnul(earlier + 1, ' ');
        memmove(earlier, rest, strlen(rest) + 1);
    }
    summarise(rule, " ", name, "=");
}

struct rule *rule_new(const char *name)
{
    struct rule *rule = calloc(1, sizeof *rule);
    if (rule != NULL) {
        atomic_init(&rule->references, 1);
        rule->operations = MAY_DO_ALL;
        snprintf(rule->name, sizeof rule->name, "%s", name);
        summarise(rule, "[", name[0] != '\0' ? name : "no section", "]");
    }
    return rule;
}

struct rule *rule_retain(struct rule *rule)
{
    if (rule != NULL) {
        atomic_fetch_add(&rule->references, 1);
    }
    return rule;
}

void rule_release(struct rule *rule)
{
    if (rule != NULL && atomic_fetch_sub(&rule->references, 1) == 1) {
        free(rule->users.ids);
        free(rule->groups.ids);
        free(rule->clients.names);
        free(rule);
    }
}

static unsigned operation_named(const char *word)
{
    if (strcasecmp(word, "sign") == 0) {
        return MAY_SIGN;
    }
    if (strcasecmp(word, "decrypt") == 0) {
        return MAY_DECRYPT;
    }
    return strcasecmp(word, "premaster") == 0 ? MAY_PREMASTER : 0;
}

/* Returns the start of a message that the word ends, or NULL. */
static const char *read_word(struct rule *rule, const char *name, const char *word)
{
    if (strcmp(name, "operations") == 0) {
        unsigned operation = operation_named(word);
        rule->operations |= operation;
        return operation != 0 ? NULL : "operations takes sign, decrypt and premaster, not";
    }
    if (strcmp(name, "clients") == 0) {
        return name_list_add(&rule->clients, word);
    }
    bool is_user = strcmp(name, "users") == 0;
    if (is_user && strcmp(word, "*") == 0) {
        rule->admits_all_users = true;
        return NULL;
    }
    id_t id = 0;
    if (!(is_user ? find_user : find_group)(word, &id)) {
        return is_user ? "there is no user" : "there is no group";
    }
    return id_list_add(is_user ? &rule->users : &rule->groups, id) ? NULL : "out of memory at";
}

bool rule_read(struct rule *rule, const char *name, const char *value, char *error, size_t size)
{
    static const char separators[] = ", \t";
    /* An empty list must not read as "anybody". One of clients is what revoking the last leaves. */
    rule->lists_clients |= strcmp(name, "clients") == 0;
    if (value[strspn(value, separators)] == '\0' && strcmp(name, "clients") != 0) {
        snprintf(error, size, "%s needs a value", name);
        return false;
    }
    if (strcmp(name, "operations") == 0) {
        rule->operations = 0;
    } else if (strcmp(name, "users") == 0) {
        rule->users.count = 0;
        rule->admits_all_users = false;
    } else if (strcmp(name, "groups") == 0) {
        rule->groups.count = 0;
    }
    summarise_setting(rule, name);
    for (const char *comma = ""; *(value += strspn(value, separators)) != '\0'; comma = ",") {
        char word[LOGIN_NAME_MAX + 1];
        size_t length = strcspn(value, separators);
        snprintf(word, sizeof word, "%.*s", (int)length, value);
        const char *fault = read_word(rule, name, word);
        if (fault != NULL) {
            snprintf(error, size, "%s '%s'", fault, word);
            return false;
        }
        summarise(rule, comma, word, "");
        value += length;
    }
    return true;
}

bool rule_names_callers(const struct rule *rule)
{
    return rule->admits_all_users || rule->users.count > 0 || rule->groups.count > 0 ||
           rule->lists_clients;
}

static bool id_list_includes(const struct id_list *list, const struct id_list *other)
{
    for (size_t i = 0; i < other->count; i++) {
        if (!id_list_has(list, other->ids[i])) {
            return false;
        }
    }
    return true;
}

bool rule_includes(const struct rule *rule, const struct rule *other)
{
    bool includes_callers =
        rule->admits_all_users ||
        (!other->admits_all_users && id_list_includes(&rule->users, &other->users) &&
         id_list_includes(&rule->groups, &other->groups));
    return includes_callers && (other->operations & ~rule->operations) == 0;
}

static bool rule_set_has(const struct rule_set *set, const struct rule *rule)
{
    for (size_t i = 0; i < set->count; i++) {
        if (set->rules[i] == rule) {
            return true;
        }
    }
    return false;
}

struct rule *rule_set_find(const struct rule_set *set, const char *name)
{
    for (size_t i = 0; i < set->count; i++) {
        if (strcmp(set->rules[i]->name, name) == 0) {
            return set->rules[i];
        }
    }
    return nullptr;
}

bool rule_set_add(struct rule_set *set, struct rule *rule)
{
    if (rule_set_has(set, rule)) {
        return true;
    }
    struct rule **rules = reallocarray(set->rules, set->count + 1, sizeof(struct rule *));
    if (rules == NULL) {
        return false;
    }
    rules[set->count++] = rule_retain(rule);
    set->rules = rules;
    return true;
}

void rule_set_clear(struct rule_set *set)
{
    for (size_t i = 0; i < set->count; i++) {
        rule_release(set->rules[i]);
    }
    free(set->rules);
    *set = (struct rule_set){0};
}

unsigned rule_grants(const struct rule *rule, const struct peer *peer)
{
    if (peer->is_remote) {
        return name_list_has(&rule->clients, peer->name) ? rule->operations : 0;
    }
    bool named = rule->admits_all_users || (peer->is_operator && !rule_names_callers(rule)) ||
                 id_list_has(&rule->users, peer->credentials.uid) ||
                 id_list_has(&rule->groups, peer->credentials.gid);
    for (size_t i = 0; !named && i < rule->groups.count; i++) {
        named = id_list_has(&peer->groups, rule->groups.ids[i]);
    }
    return named ? rule->operations : 0;
}

bool peer_read(struct peer *peer, int socket)
{
    *peer = (struct peer){0};
    socklen_t size = sizeof peer->credentials;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &peer->credentials, &size) != 0) {
        return false;
    }
    peer->is_operator = peer->credentials.uid == 0 || peer->credentials.uid == geteuid();
    size = 0;
    if (getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, NULL, &size) == 0 || errno != ERANGE) {
        return true; /* no groups, or a kernel that cannot tell: that only ever grants less */
    }
    id_t *groups = malloc(size);
    if (groups == NULL || getsockopt(socket, SOL_SOCKET, SO_PEERGROUPS, groups, &size) != 0) {
        free(groups);
        return false;
    }
    peer->groups = (struct id_list){groups, size / sizeof *groups};
    return true;
}

void peer_clear(struct peer *peer)
{
    free(peer->groups.ids);
    peer->groups = (struct id_list){0};
}

void peer_make_remote(struct peer *peer)
{
    peer_clear(peer);
    *peer = (struct peer){.credentials = {0, PEER_NO_ID, PEER_NO_ID}, .is_remote = true};
}

bool peer_is_user(const struct peer *peer, uint64_t uid)
{
    return !peer->is_remote && peer->credentials.uid == uid;
}

const char *peer_describe(const struct peer *peer, char label[PEER_LABEL_SIZE])
{
    const struct ucred *ids = &peer->credentials;
    if (!peer->is_remote) {
        snprintf(label, PEER_LABEL_SIZE, "pid %d, uid %u, gid %u", ids->pid, ids->uid, ids->gid);
    } else if (peer->name[0] != '\0') {
        snprintf(label, PEER_LABEL_SIZE, "client '%s'", peer->name);
    } else {
        snprintf(label, PEER_LABEL_SIZE, "a caller of the proxy socket");
    }
    return label;
}
