#include "pkcs11/objects.h"

#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "common/hex.h"
#include "common/units.h"
#include "pkcs11/certificates.h"

enum {
    LISTING_TIMEOUT_MS = 2000,
    ED25519_SIGNATURE_SIZE = 64,
};

static struct {
    struct object **all;
    size_t count;
    size_t room;
    void *by_identity;
    uint64_t listing; /* how many there have been */
    uint64_t next_listing_at;
    bool is_present[SLOT_COUNT];
} token;

static int compare(const void *left, const void *right)
{
    const struct object *a = left;
    const struct object *b = right;
    if (a->slot != b->slot) {
        return a->slot < b->slot ? -1 : 1;
    }
    int order = (a->class > b->class) - (a->class < b->class);
    return order != 0 ? order : memcmp(a->identity, b->identity, sizeof a->identity);
}

static void object_free(void *memory)
{
    struct object *object = memory;
    for (size_t i = 0; i < PARTS; i++) {
        OPENSSL_free(object->parts[i].data);
    }
    free(object->label);
    free(object);
}

void objects_clear(void)
{
    tdestroy(token.by_identity, object_free);
    free(token.all);
    memset(&token, 0, sizeof token);
}

size_t objects_count(void)
{
    return token.count;
}

const struct object *object_at(CK_OBJECT_HANDLE handle)
{
    const struct object *object = handle - 1 < token.count ? token.all[handle - 1] : NULL;
    return object != NULL && object->seen == token.listing ? object : NULL;
}

static struct object *object_add(const struct object *model)
{
    if (token.count == token.room) {
        size_t room = 2 * token.room + 16;
        struct object **all = reallocarray(token.all, room, sizeof(struct object *));
        if (all == NULL) {
            return NULL;
        }
        token.all = all;
        token.room = room;
    }
    struct object *object = malloc(sizeof *object);
    if (object == NULL) {
        return NULL;
    }
    *object = *model;
    if (tsearch(object, &token.by_identity, compare) == NULL) {
        free(object);
        return NULL;
    }
    token.all[token.count++] = object;
    object->handle = token.count;
    return object;
}

/* Makes it part of this listing, under that label. NULL if it was already, or memory is short. */
static struct object *object_see(CK_SLOT_ID slot, CK_OBJECT_CLASS class, const uint8_t *identity,
                                 const char *label)
{
    struct object model = {.slot = slot, .class = class};
    memcpy(model.identity, identity, sizeof model.identity);
    struct object **known = tfind(&model, &token.by_identity, compare);
    struct object *object = known != NULL ? *known : object_add(&model);
    char *copy = object != NULL && object->seen != token.listing ? strdup(label) : NULL;
    if (copy == NULL) {
        return NULL;
    }
    free(object->label);
    object->label = copy;
    object->seen = token.listing;
    token.is_present[slot] = true;
    return object;
}

static void set_part(struct object *object, enum part part, const void *data, size_t size)
{
    struct bytes *bytes = &object->parts[part];
    if (bytes->data == NULL && size > 0) {
        bytes->data = OPENSSL_memdup(data, size);
        bytes->size = bytes->data != NULL ? size : 0;
    }
}

static void set_encoded(struct object *object, enum part part, const void *value,
                        const ASN1_ITEM *type)
{
    struct bytes *bytes = &object->parts[part];
    if (bytes->data == NULL) {
        int size = ASN1_item_i2d(value, &bytes->data, type);
        bytes->size = size > 0 ? (size_t)size : 0;
    }
}

static void set_curve(struct object *object, const struct batchrsa_key *key, int nid)
{
    set_encoded(object, PART_CURVE, OBJ_nid2obj(nid), ASN1_ITEM_rptr(ASN1_OBJECT));
    ASN1_OCTET_STRING *point = ASN1_OCTET_STRING_new();
    if (point != NULL && ASN1_OCTET_STRING_set(point, key->point, (int)key->point_size)) {
        set_encoded(object, PART_POINT, point, ASN1_ITEM_rptr(ASN1_OCTET_STRING));
    }
    ASN1_OCTET_STRING_free(point);
}

static void describe_key(struct object *object, const struct batchrsa_key *key)
{
    object->id = key->id;
    object->bits = key->bits;
    object->pss_only = key->pss_only;
    object->pss_hash = key->pss_hash;
    object->signs = key->uses & BATCHRSA_USE_SIGN;
    set_part(object, PART_PUBLIC_KEY, key->public_key, key->public_key_size);
    if (key->type == BATCHRSA_KEY_RSA) {
        object->key_type = CKK_RSA;
        object->output_size = key->modulus_size;
        object->decrypts = (key->uses & BATCHRSA_USE_DECRYPT) && !key->pss_only;
        set_part(object, PART_MODULUS, key->modulus, key->modulus_size);
        set_part(object, PART_EXPONENT, key->exponent, key->exponent_size);
    } else if (key->type == BATCHRSA_KEY_ED25519) {
        object->key_type = CKK_EC_EDWARDS;
        object->output_size = ED25519_SIGNATURE_SIZE;
        set_curve(object, key, NID_ED25519);
    } else {
        object->key_type = CKK_EC;
        object->output_size = key->point_size - 1; /* r and s are as long as x and y */
        set_curve(object, key,
                  key->type == BATCHRSA_KEY_P256 ? NID_X9_62_prime256v1 : NID_secp384r1);
    }
}

static bool is_usable(const struct batchrsa_key *key)
{
    return key->type <= BATCHRSA_KEY_ED25519 &&
           (key->uses & (BATCHRSA_USE_SIGN | BATCHRSA_USE_DECRYPT)) != 0;
}

static CK_SLOT_ID get_slot(const struct batchrsa_key *key)
{
    return key->type == BATCHRSA_KEY_ED25519 ? ED25519_SLOT : MAIN_SLOT;
}

static void see_key(const struct batchrsa_key *key, const char *label)
{
    static const CK_OBJECT_CLASS classes[] = {CKO_PRIVATE_KEY, CKO_PUBLIC_KEY};
    for (size_t i = 0; i < 2; i++) {
        struct object *object = object_see(get_slot(key), classes[i], key->id.bytes, label);
        if (object != NULL) {
            describe_key(object, key);
        }
    }
}

/* The key is NULL for an issuer, whose id is then its own hash. */
static void see_certificate(CK_SLOT_ID slot, const X509 *certificate,
                            const struct batchrsa_key_id *key, const char *label)
{
    uint8_t hash[EVP_MAX_MD_SIZE];
    struct object *object = X509_digest(certificate, EVP_sha256(), hash, NULL)
                                ? object_see(slot, CKO_CERTIFICATE, hash, label)
                                : NULL;
    if (object == NULL) {
        return;
    }
    object->is_issuer = key == NULL;
    memcpy(object->id.bytes, key != NULL ? key->bytes : hash, sizeof object->id.bytes);
    set_encoded(object, PART_CERTIFICATE, certificate, ASN1_ITEM_rptr(X509));
    set_encoded(object, PART_SUBJECT, X509_get_subject_name(certificate),
                ASN1_ITEM_rptr(X509_NAME));
    set_encoded(object, PART_ISSUER, X509_get_issuer_name(certificate), ASN1_ITEM_rptr(X509_NAME));
    set_encoded(object, PART_SERIAL, X509_get0_serialNumber(certificate),
                ASN1_ITEM_rptr(ASN1_INTEGER));
}

static void see_issuers(CK_SLOT_ID slot, const struct chain *chain)
{
    for (int i = 1; i < sk_X509_num(chain->certificates); i++) {
        char label[NAME_MAX + 32];
        snprintf(label, sizeof label, "%s issuer %d", chain->name, i);
        see_certificate(slot, sk_X509_value(chain->certificates, i), NULL, label);
    }
}

/* Whatever is seen first keeps its label, so the named keys come before the rest. */
static void take_listing(const batchrsa_keys *keys, const struct chain *chains)
{
    token.listing++;
    token.is_present[MAIN_SLOT] = true;
    for (int issuers = 0; issuers < 2; issuers++) {
        for (const struct chain *chain = chains; chain != NULL; chain = chain->next) {
            const struct batchrsa_key *key = batchrsa_keys_find(keys, &chain->key);
            if (is_usable(key) && issuers) {
                see_issuers(get_slot(key), chain);
            } else if (is_usable(key)) {
                see_key(key, chain->name);
                see_certificate(get_slot(key), sk_X509_value(chain->certificates, 0), &key->id,
                                chain->name);
            }
        }
    }
    for (size_t i = 0; i < batchrsa_keys_count(keys); i++) {
        const struct batchrsa_key *key = batchrsa_keys_at(keys, i);
        char id[2 * sizeof key->id.bytes + 1];
        if (is_usable(key)) {
            see_key(key, hex_encode(id, key->id.bytes, sizeof key->id.bytes));
        }
    }
}

static batchrsa_keys *ask_daemon(const struct endpoint *daemon)
{
    batchrsa_client *client = NULL;
    batchrsa_keys *keys = NULL;
    if (batchrsa_open(batchrsa_socket_path(daemon->shared), &client) == BATCHRSA_OK) {
        batchrsa_set_option(client, BATCHRSA_OPTION_FAIL_FAST, 1);
        batchrsa_set_option(client, BATCHRSA_OPTION_TIMEOUT_MS, LISTING_TIMEOUT_MS);
        batchrsa_select_keys(client, NULL, 0, &keys);
    }
    batchrsa_close(client);
    return keys;
}

static bool was_token_present(CK_SLOT_ID slot)
{
    state_lock();
    bool is_present = token.is_present[slot];
    state_leave();
    return is_present;
}

bool objects_is_token_present(CK_SLOT_ID slot)
{
    if (!was_token_present(slot)) {
        objects_refresh();
    }
    return was_token_present(slot);
}

void objects_refresh(void)
{
    if (state_enter() != CKR_OK) {
        return;
    }
    struct endpoint *daemon = state_daemon();
    bool is_due = clock_now() >= token.next_listing_at;
    if (is_due && token.listing > 0) {
        token.next_listing_at = clock_now() + SECOND; /* others go on with the last listing */
    }
    state_leave();
    if (!is_due) {
        return;
    }

    batchrsa_keys *keys = ask_daemon(daemon);
    struct chain *chains = keys != NULL ? chains_read(keys) : NULL;
    if (state_enter() == CKR_OK) {
        if (keys != NULL) {
            take_listing(keys, chains);
        }
        token.next_listing_at = clock_now() + SECOND;
        state_leave();
    }
    if (keys != NULL) {
        endpoints_lock();
        daemon->has_responded = true;
        endpoints_unlock();
    }
    chains_free(chains);
    batchrsa_keys_free(keys);
}
