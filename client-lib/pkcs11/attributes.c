/* Reading the objects' attributes, and finding objects by them. */
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "pkcs11/mechanisms.h"

enum {
    CATEGORY_TOKEN_USER = 1,
    CATEGORY_AUTHORITY = 2,
};

struct value {
    const void *data;
    size_t size;
    CK_ULONG number;
    CK_BBOOL flag;
    CK_MECHANISM_TYPE mechanisms[MECHANISM_COUNT];
};

static CK_RV bytes(struct value *value, const void *data, size_t size)
{
    value->data = data;
    value->size = size;
    return CKR_OK;
}

static CK_RV number(struct value *value, CK_ULONG number)
{
    value->number = number;
    return bytes(value, &value->number, sizeof value->number);
}

static CK_RV flag(struct value *value, bool is_set)
{
    value->flag = is_set;
    return bytes(value, &value->flag, sizeof value->flag);
}

static CK_RV part(struct value *value, const struct object *object, enum part which)
{
    const struct bytes *found = &object->parts[which];
    return found->size > 0 ? bytes(value, found->data, found->size) : CKR_ATTRIBUTE_TYPE_INVALID;
}

static CK_RV of_certificate(const struct object *object, CK_ATTRIBUTE_TYPE type,
                            struct value *value)
{
    switch (type) {
    case CKA_CERTIFICATE_TYPE:
        return number(value, CKC_X_509);
    case CKA_CERTIFICATE_CATEGORY:
        return number(value, object->is_issuer ? CATEGORY_AUTHORITY : CATEGORY_TOKEN_USER);
    case CKA_TRUSTED:
        return flag(value, false);
    case CKA_VALUE:
        return part(value, object, PART_CERTIFICATE);
    case CKA_SUBJECT:
        return part(value, object, PART_SUBJECT);
    case CKA_ISSUER:
        return part(value, object, PART_ISSUER);
    case CKA_SERIAL_NUMBER:
        return part(value, object, PART_SERIAL);
    default:
        return CKR_ATTRIBUTE_TYPE_INVALID;
    }
}

static CK_RV of_public_key(const struct object *object, CK_ATTRIBUTE_TYPE type, struct value *value)
{
    switch (type) {
    case CKA_VERIFY:
        return flag(value, object->signs);
    case CKA_ENCRYPT:
        return flag(value, object->decrypts);
    case CKA_VERIFY_RECOVER:
    case CKA_WRAP:
    case CKA_TRUSTED:
        return flag(value, false);
    default:
        return CKR_ATTRIBUTE_TYPE_INVALID;
    }
}

static CK_RV of_private_key(const struct object *object, CK_ATTRIBUTE_TYPE type,
                            struct value *value)
{
    bool is_rsa = object->key_type == CKK_RSA;
    switch (type) {
    case CKA_SIGN:
        return flag(value, object->signs);
    case CKA_DECRYPT:
        return flag(value, object->decrypts);
    case CKA_SENSITIVE:
        return flag(value, true);
    /* It came from a file, so it was not always sensitive. */
    case CKA_ALWAYS_SENSITIVE:
    case CKA_NEVER_EXTRACTABLE:
    case CKA_EXTRACTABLE:
    case CKA_SIGN_RECOVER:
    case CKA_UNWRAP:
    case CKA_WRAP_WITH_TRUSTED:
    case CKA_ALWAYS_AUTHENTICATE:
        return flag(value, false);
    case CKA_PRIVATE_EXPONENT:
    case CKA_PRIME_1:
    case CKA_PRIME_2:
    case CKA_EXPONENT_1:
    case CKA_EXPONENT_2:
    case CKA_COEFFICIENT:
        return is_rsa ? CKR_ATTRIBUTE_SENSITIVE : CKR_ATTRIBUTE_TYPE_INVALID;
    case CKA_VALUE:
        return is_rsa ? CKR_ATTRIBUTE_TYPE_INVALID : CKR_ATTRIBUTE_SENSITIVE;
    default:
        return CKR_ATTRIBUTE_TYPE_INVALID;
    }
}

static CK_RV of_key(const struct object *object, CK_ATTRIBUTE_TYPE type, struct value *value)
{
    switch (type) {
    case CKA_KEY_TYPE:
        return number(value, object->key_type);
    case CKA_ALLOWED_MECHANISMS:
        return bytes(value, value->mechanisms,
                     mechanisms_list_allowed(object, value->mechanisms) *
                         sizeof *value->mechanisms);
    case CKA_KEY_GEN_MECHANISM:
        return number(value, CK_UNAVAILABLE_INFORMATION);
    case CKA_DERIVE:
    case CKA_LOCAL:
        return flag(value, false);
    case CKA_SUBJECT:
        return bytes(value, "", 0);
    case CKA_MODULUS_BITS:
        return object->key_type == CKK_RSA ? number(value, object->bits)
                                           : CKR_ATTRIBUTE_TYPE_INVALID;
    case CKA_MODULUS:
        return part(value, object, PART_MODULUS);
    case CKA_PUBLIC_EXPONENT:
        return part(value, object, PART_EXPONENT);
    case CKA_EC_PARAMS:
        return part(value, object, PART_CURVE);
    case CKA_EC_POINT:
        return part(value, object, PART_POINT);
    case CKA_PUBLIC_KEY_INFO:
        return part(value, object, PART_PUBLIC_KEY);
    default:
        return (object->class == CKO_PUBLIC_KEY ? of_public_key : of_private_key)(object, type,
                                                                                  value);
    }
}

static CK_RV value_of(const struct object *object, CK_ATTRIBUTE_TYPE type, struct value *value)
{
    switch (type) {
    case CKA_CLASS:
        return number(value, object->class);
    case CKA_ID:
        return bytes(value, object->id.bytes, sizeof object->id.bytes);
    case CKA_LABEL:
        return bytes(value, object->label, strlen(object->label));
    case CKA_TOKEN:
        return flag(value, true);
    case CKA_PRIVATE:
    case CKA_MODIFIABLE:
    case CKA_COPYABLE:
    case CKA_DESTROYABLE:
        return flag(value, false);
    case CKA_START_DATE:
    case CKA_END_DATE:
        return bytes(value, "", 0);
    default:
        return (object->class == CKO_CERTIFICATE ? of_certificate : of_key)(object, type, value);
    }
}

/* One that fails does not keep the others from being filled in. */
static CK_RV fill(const struct object *object, CK_ATTRIBUTE *attributes, CK_ULONG count)
{
    CK_RV first_failure = CKR_OK;
    for (CK_ATTRIBUTE *each = attributes; count > 0; count--, each++) {
        struct value value;
        CK_RV status = value_of(object, each->type, &value);
        if (status == CKR_OK) {
            status = give_array(each->pValue, &each->ulValueLen, value.data, value.size, 1);
        }
        if (status != CKR_OK) {
            each->ulValueLen = CK_UNAVAILABLE_INFORMATION;
            first_failure = first_failure == CKR_OK ? status : first_failure;
        }
    }
    return first_failure;
}

CK_RV C_GetAttributeValue(CK_SESSION_HANDLE session, CK_OBJECT_HANDLE handle,
                          CK_ATTRIBUTE *attributes, CK_ULONG count)
{
    CK_RV status = attributes != NULL || count == 0 ? state_enter() : CKR_ARGUMENTS_BAD;
    if (status != CKR_OK) {
        return status;
    }
    const struct object *object = object_at(handle);
    status = session_check(session);
    if (status == CKR_OK) {
        status = object != NULL ? fill(object, attributes, count) : CKR_OBJECT_HANDLE_INVALID;
    }
    state_leave();
    return status;
}

static bool matches(const struct object *object, const CK_ATTRIBUTE *attributes, CK_ULONG count)
{
    for (const CK_ATTRIBUTE *each = attributes; count > 0; count--, each++) {
        struct value value;
        if (value_of(object, each->type, &value) != CKR_OK || value.size != each->ulValueLen ||
            (value.size > 0 &&
             (each->pValue == NULL || memcmp(value.data, each->pValue, value.size) != 0))) {
            return false;
        }
    }
    return true;
}

static bool has_id_or_label(const CK_ATTRIBUTE *attributes, CK_ULONG count)
{
    for (CK_ULONG i = 0; i < count; i++) {
        if (attributes[i].type == CKA_ID || attributes[i].type == CKA_LABEL) {
            return true;
        }
    }
    return false;
}

static void collect_matches(struct search *search, CK_SLOT_ID slot, const CK_ATTRIBUTE *attributes,
                            CK_ULONG count)
{
    for (size_t handle = 1; handle <= objects_count(); handle++) {
        const struct object *object = object_at(handle);
        if (object != NULL && object->slot == slot && matches(object, attributes, count)) {
            search->found[search->count++] = handle;
        }
    }
}

static CK_RV start_search(struct session *session, const CK_ATTRIBUTE *attributes, CK_ULONG count)
{
    struct search *search = &session->search;
    if (attributes == NULL && count > 0) {
        return CKR_ARGUMENTS_BAD;
    }
    if (search->found != NULL) {
        return CKR_OPERATION_ACTIVE;
    }
    objects_refresh();
    state_lock();
    *search = (struct search){.found = calloc(objects_count() + 1, sizeof *search->found)};
    if (search->found != NULL) {
        collect_matches(search, session->slot, attributes, count);
        /* A URI with the main token names a key of any type. Only listings omit Ed25519. */
        if (search->count == 0 && session->slot == MAIN_SLOT &&
            has_id_or_label(attributes, count)) {
            collect_matches(search, ED25519_SLOT, attributes, count);
        }
    }
    state_leave();
    return search->found != NULL ? CKR_OK : CKR_HOST_MEMORY;
}

CK_RV C_FindObjectsInit(CK_SESSION_HANDLE handle, CK_ATTRIBUTE *attributes, CK_ULONG count)
{
    struct session *session = NULL;
    CK_RV status = session_take(handle, &session);
    return status != CKR_OK ? status
                            : session_return(session, start_search(session, attributes, count));
}

static CK_RV give_found(struct search *search, CK_OBJECT_HANDLE *objects, CK_ULONG room,
                        CK_ULONG *count)
{
    if (objects == NULL || count == NULL) {
        return CKR_ARGUMENTS_BAD;
    }
    if (search->found == NULL) {
        return CKR_OPERATION_NOT_INITIALIZED;
    }
    *count = MIN(room, search->count - search->given);
    memcpy(objects, search->found + search->given, *count * sizeof *objects);
    search->given += *count;
    return CKR_OK;
}

CK_RV C_FindObjects(CK_SESSION_HANDLE handle, CK_OBJECT_HANDLE *objects, CK_ULONG room,
                    CK_ULONG *count)
{
    struct session *session = NULL;
    CK_RV status = session_take(handle, &session);
    return status != CKR_OK
               ? status
               : session_return(session, give_found(&session->search, objects, room, count));
}

CK_RV C_FindObjectsFinal(CK_SESSION_HANDLE handle)
{
    struct session *session = NULL;
    CK_RV status = session_take(handle, &session);
    if (status != CKR_OK) {
        return status;
    }
    status = session->search.found != NULL ? CKR_OK : CKR_OPERATION_NOT_INITIALIZED;
    free(session->search.found);
    session->search.found = NULL;
    return session_return(session, status);
}
