/* The PKCS #11 module's entry point, its slots and their tokens. */
#include <stdlib.h>
#include <string.h>

#include <openssl/rand.h>

#include "pkcs11/sessions.h"

#define NAME "batchrsa"

enum {
    LONGEST_PIN = 255
};

/* The standard's texts are padded with blanks, and have no end mark. */
static void pad(CK_UTF8CHAR *field, size_t size, const char *text)
{
    memset(field, ' ', size);
    memcpy(field, text, strnlen(text, size));
}

#define SET_TEXT(field, text) pad(field, sizeof(field), text)

static CK_VERSION own_version(void)
{
    char *rest = NULL;
    CK_BYTE major = (CK_BYTE)strtoul(BATCHRSA_VERSION, &rest, 10);
    return (CK_VERSION){major, (CK_BYTE)strtoul(rest + 1, NULL, 10)};
}

CK_RV C_Initialize(void *arguments)
{
    const CK_C_INITIALIZE_ARGS *given = arguments;
    if (given != NULL) {
        int functions = (given->CreateMutex != NULL) + (given->DestroyMutex != NULL) +
                        (given->LockMutex != NULL) + (given->UnlockMutex != NULL);
        if (given->pReserved != NULL || (functions != 0 && functions != 4)) {
            return CKR_ARGUMENTS_BAD;
        }
        if (functions == 4 && !(given->flags & CKF_OS_LOCKING_OK)) {
            return CKR_CANT_LOCK;
        }
    }
    /* A child loses its parent's sessions, and keeps the handles of its objects. */
    return state_start(sessions_clear);
}

static void forget_all(void)
{
    sessions_clear();
    objects_clear();
}

CK_RV C_Finalize(void *reserved)
{
    return reserved == NULL ? state_stop(forget_all) : CKR_ARGUMENTS_BAD;
}

CK_RV C_GetInfo(CK_INFO *info)
{
    CK_RV status = info != NULL ? state_check(MAIN_SLOT) : CKR_ARGUMENTS_BAD;
    if (status == CKR_OK) {
        *info = (CK_INFO){.cryptokiVersion = {2, 40}, .libraryVersion = own_version()};
        SET_TEXT(info->manufacturerID, NAME);
        SET_TEXT(info->libraryDescription, "Keys held by batchrsad");
    }
    return status;
}

CK_RV C_GetSlotList(CK_BBOOL with_token, CK_SLOT_ID *slots, CK_ULONG *count)
{
    CK_RV status = state_check(MAIN_SLOT);
    if (status != CKR_OK) {
        return status;
    }
    CK_SLOT_ID listed[SLOT_COUNT];
    size_t listed_count = 0;
    for (CK_SLOT_ID slot = 0; slot < SLOT_COUNT; slot++) {
        if (!with_token || objects_is_token_present(slot)) {
            listed[listed_count++] = slot;
        }
    }
    return give_array(slots, count, listed, listed_count, sizeof *listed);
}

CK_RV C_GetSlotInfo(CK_SLOT_ID slot, CK_SLOT_INFO *info)
{
    CK_RV status = info != NULL ? state_check(slot) : CKR_ARGUMENTS_BAD;
    if (status == CKR_OK) {
        *info = (CK_SLOT_INFO){
            .flags =
                CKF_REMOVABLE_DEVICE | (objects_is_token_present(slot) ? CKF_TOKEN_PRESENT : 0),
            .firmwareVersion = own_version(),
        };
        SET_TEXT(info->manufacturerID, NAME);
        state_lock();
        SET_TEXT(info->slotDescription, batchrsa_socket_path(state_daemon()->shared));
        state_leave();
    }
    return status;
}

CK_RV C_GetTokenInfo(CK_SLOT_ID slot, CK_TOKEN_INFO *info)
{
    CK_RV status = info != NULL ? state_check(slot) : CKR_ARGUMENTS_BAD;
    if (status != CKR_OK || !objects_is_token_present(slot)) {
        return status != CKR_OK ? status : CKR_TOKEN_NOT_PRESENT;
    }
    /* Not CKF_WRITE_PROTECTED, which would rule out the read-write sessions that some insist on. */
    *info = (CK_TOKEN_INFO){
        .flags = CKF_RNG | CKF_TOKEN_INITIALIZED | CKF_USER_PIN_INITIALIZED,
        .ulMaxSessionCount = CK_EFFECTIVELY_INFINITE,
        .ulSessionCount = CK_UNAVAILABLE_INFORMATION,
        .ulMaxRwSessionCount = CK_EFFECTIVELY_INFINITE,
        .ulRwSessionCount = CK_UNAVAILABLE_INFORMATION,
        .ulMaxPinLen = LONGEST_PIN,
        .ulTotalPublicMemory = CK_UNAVAILABLE_INFORMATION,
        .ulFreePublicMemory = CK_UNAVAILABLE_INFORMATION,
        .ulTotalPrivateMemory = CK_UNAVAILABLE_INFORMATION,
        .ulFreePrivateMemory = CK_UNAVAILABLE_INFORMATION,
        .firmwareVersion = own_version(),
    };
    SET_TEXT(info->label, slot == MAIN_SLOT ? NAME : NAME "-ed25519");
    SET_TEXT(info->manufacturerID, NAME);
    SET_TEXT(info->model, "batchrsad");
    SET_TEXT(info->serialNumber, slot == MAIN_SLOT ? "1" : "2");
    SET_TEXT(info->utcTime, "");
    return CKR_OK;
}

/* From OpenSSL's generator in this process. */
CK_RV C_GenerateRandom(CK_SESSION_HANDLE session, CK_BYTE *output, CK_ULONG size)
{
    CK_RV status = session_validate(session);
    if (status != CKR_OK || size == 0) {
        return status;
    }
    if (output == NULL) {
        return CKR_ARGUMENTS_BAD;
    }
    return RAND_priv_bytes_ex(own_openssl, output, size, 0) == 1 ? CKR_OK : CKR_FUNCTION_FAILED;
}

/* The standard ranks errors of initialization and of the session above `error`. */
static CK_RV reject_call(CK_SESSION_HANDLE session, CK_RV error)
{
    CK_RV status = session_validate(session);
    return status != CKR_OK ? status : error;
}

static CK_RV reject_write(CK_SESSION_HANDLE session)
{
    return reject_call(session, CKR_TOKEN_WRITE_PROTECTED);
}

static CK_RV reject_unsupported(CK_SESSION_HANDLE session)
{
    return reject_call(session, CKR_FUNCTION_NOT_SUPPORTED);
}

static CK_RV reject_seed(CK_SESSION_HANDLE session)
{
    return reject_call(session, CKR_RANDOM_SEED_NOT_SUPPORTED);
}

static CK_RV reject_parallel(CK_SESSION_HANDLE session)
{
    return reject_call(session, CKR_FUNCTION_NOT_PARALLEL);
}

static CK_RV reject_init_token(CK_SLOT_ID slot)
{
    CK_RV status = state_check(slot);
    if (status != CKR_OK) {
        return status;
    }
    return objects_is_token_present(slot) ? CKR_TOKEN_WRITE_PROTECTED : CKR_TOKEN_NOT_PRESENT;
}

static CK_RV reject_slot_event(void)
{
    CK_RV status = state_check(MAIN_SLOT);
    return status != CKR_OK ? status : CKR_FUNCTION_NOT_SUPPORTED;
}

/* On every 64-bit Linux, a function may ignore its trailing arguments. */
#define REFUSED(name, answer) .name = (CK_##name)(void (*)(void))(answer)

static CK_FUNCTION_LIST functions = {
    .version = {2, 40},
    .C_Initialize = C_Initialize,
    .C_Finalize = C_Finalize,
    .C_GetInfo = C_GetInfo,
    .C_GetFunctionList = C_GetFunctionList,
    .C_GetSlotList = C_GetSlotList,
    .C_GetSlotInfo = C_GetSlotInfo,
    .C_GetTokenInfo = C_GetTokenInfo,
    .C_GetMechanismList = C_GetMechanismList,
    .C_GetMechanismInfo = C_GetMechanismInfo,
    .C_OpenSession = C_OpenSession,
    .C_CloseSession = C_CloseSession,
    .C_CloseAllSessions = C_CloseAllSessions,
    .C_GetSessionInfo = C_GetSessionInfo,
    .C_Login = C_Login,
    .C_Logout = C_Logout,
    .C_GetAttributeValue = C_GetAttributeValue,
    .C_FindObjectsInit = C_FindObjectsInit,
    .C_FindObjects = C_FindObjects,
    .C_FindObjectsFinal = C_FindObjectsFinal,
    .C_DecryptInit = C_DecryptInit,
    .C_Decrypt = C_Decrypt,
    .C_DigestInit = C_DigestInit,
    .C_Digest = C_Digest,
    .C_DigestUpdate = C_DigestUpdate,
    .C_DigestFinal = C_DigestFinal,
    .C_SignInit = C_SignInit,
    .C_Sign = C_Sign,
    .C_SignUpdate = C_SignUpdate,
    .C_SignFinal = C_SignFinal,
    .C_GenerateRandom = C_GenerateRandom,
    REFUSED(C_InitToken, reject_init_token),
    REFUSED(C_InitPIN, reject_write),
    REFUSED(C_SetPIN, reject_write),
    REFUSED(C_CreateObject, reject_write),
    REFUSED(C_CopyObject, reject_write),
    REFUSED(C_DestroyObject, reject_write),
    REFUSED(C_SetAttributeValue, reject_write),
    REFUSED(C_GenerateKey, reject_write),
    REFUSED(C_GenerateKeyPair, reject_write),
    REFUSED(C_UnwrapKey, reject_write),
    REFUSED(C_DeriveKey, reject_write),
    REFUSED(C_GetOperationState, reject_unsupported),
    REFUSED(C_SetOperationState, reject_unsupported),
    REFUSED(C_GetObjectSize, reject_unsupported),
    REFUSED(C_EncryptInit, reject_unsupported),
    REFUSED(C_Encrypt, reject_unsupported),
    REFUSED(C_EncryptUpdate, reject_unsupported),
    REFUSED(C_EncryptFinal, reject_unsupported),
    REFUSED(C_DecryptUpdate, reject_unsupported),
    REFUSED(C_DecryptFinal, reject_unsupported),
    REFUSED(C_DigestKey, reject_unsupported),
    REFUSED(C_SignRecoverInit, reject_unsupported),
    REFUSED(C_SignRecover, reject_unsupported),
    REFUSED(C_VerifyInit, reject_unsupported),
    REFUSED(C_Verify, reject_unsupported),
    REFUSED(C_VerifyUpdate, reject_unsupported),
    REFUSED(C_VerifyFinal, reject_unsupported),
    REFUSED(C_VerifyRecoverInit, reject_unsupported),
    REFUSED(C_VerifyRecover, reject_unsupported),
    REFUSED(C_DigestEncryptUpdate, reject_unsupported),
    REFUSED(C_DecryptDigestUpdate, reject_unsupported),
    REFUSED(C_SignEncryptUpdate, reject_unsupported),
    REFUSED(C_DecryptVerifyUpdate, reject_unsupported),
    REFUSED(C_WrapKey, reject_unsupported),
    REFUSED(C_WaitForSlotEvent, reject_slot_event),
    REFUSED(C_SeedRandom, reject_seed),
    REFUSED(C_GetFunctionStatus, reject_parallel),
    REFUSED(C_CancelFunction, reject_parallel),
};

BATCHRSA_API CK_RV C_GetFunctionList(CK_FUNCTION_LIST **list)
{
    if (list == NULL) {
        return CKR_ARGUMENTS_BAD;
    }
    *list = &functions;
    return CKR_OK;
}
