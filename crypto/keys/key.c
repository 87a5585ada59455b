#include "keys/key.h"

#include <stdlib.h>

#include <openssl/crypto.h>

#include "common/secret.h"

struct key *key_retain(struct key *key)
{
    atomic_fetch_add(&key->references, 1);
    return key;
}

void key_release(struct key *key)
{
    if (key != NULL && atomic_fetch_sub(&key->references, 1) == 1) {
        OPENSSL_free(key->public_key);
        secret_free(key->attachment);
        secret_free(key);
    }
}

bool key_list_add(struct key_list *list, struct key *key)
{
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 8;
        struct key **keys = reallocarray(list->keys, capacity, sizeof(struct key *));
        if (keys == NULL) {
            return false;
        }
        list->keys = keys;
        list->capacity = capacity;
    }
    list->keys[list->count++] = key_retain(key);
    return true;
}

void key_list_clear(struct key_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        key_release(list->keys[i]);
    }
    free(list->keys);
    *list = (struct key_list){0};
}
