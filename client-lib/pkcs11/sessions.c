#include "pkcs11/sessions.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include <openssl/evp.h>

static void *sessions;
static CK_SESSION_HANDLE last_handle;

/* The standard shares a login among all sessions of a token. */
static struct token_state {
    size_t session_count;
    size_t read_only_count;
    bool is_logged_in;
    CK_USER_TYPE user;
} tokens[SLOT_COUNT];

static int compare(const void *left, const void *right)
{
    CK_SESSION_HANDLE a = *(const CK_SESSION_HANDLE *)left;
    CK_SESSION_HANDLE b = *(const CK_SESSION_HANDLE *)right;
    return (a > b) - (a < b);
}

static struct session *find(CK_SESSION_HANDLE handle)
{
    struct session **found = tfind(&handle, &sessions, compare);
    return found != NULL ? *found : NULL;
}

void operation_clear(struct operation *operation)
{
    EVP_MD_CTX_free(operation->hashing);
    OPENSSL_clear_free(operation->input.data, operation->input.size);
    OPENSSL_free(operation->label.data);
    *operation = (struct operation){0};
}

/* One that a thread is using is freed when that returns it. */
static void release(void *memory)
{
    struct session *session = memory;
    session->closed = true;
    if (!session->in_use) {
        for (size_t i = 0; i < ACTIVITIES; i++) {
            operation_clear(&session->operations[i]);
        }
        free(session->search.found);
        free(session);
    }
}

void sessions_clear(void)
{
    tdestroy(sessions, release);
    sessions = NULL;
    memset(tokens, 0, sizeof tokens);
}

CK_RV session_check(CK_SESSION_HANDLE handle)
{
    return find(handle) != NULL ? CKR_OK : CKR_SESSION_HANDLE_INVALID;
}

/* As state_enter(), if the session exists. */
static CK_RV enter_with(CK_SESSION_HANDLE handle, struct session **session)
{
    CK_RV status = state_enter();
    if (status != CKR_OK) {
        return status;
    }
    *session = find(handle);
    if (*session == NULL) {
        state_leave();
        return CKR_SESSION_HANDLE_INVALID;
    }
    return CKR_OK;
}

CK_RV session_validate(CK_SESSION_HANDLE handle)
{
    struct session *session = NULL;
    CK_RV status = enter_with(handle, &session);
    if (status == CKR_OK) {
        state_leave();
    }
    return status;
}

CK_RV session_take(CK_SESSION_HANDLE handle, struct session **session)
{
    CK_RV status = enter_with(handle, session);
    if (status == CKR_OK) {
        status = (*session)->in_use ? CKR_OPERATION_ACTIVE : CKR_OK;
        (*session)->in_use = true;
        state_leave();
    }
    return status;
}

CK_RV session_return(struct session *session, CK_RV status)
{
    state_lock();
    session->in_use = false;
    if (session->closed) {
        release(session);
    }
    state_leave();
    return status;
}

static bool is_read_only(const struct session *session)
{
    return (session->flags & CKF_RW_SESSION) == 0;
}

/* With the lock. */
static CK_RV add_session(struct session *session)
{
    struct token_state *token = &tokens[session->slot];
    if (token->is_logged_in && token->user == CKU_SO && is_read_only(session)) {
        return CKR_SESSION_READ_WRITE_SO_EXISTS;
    }
    if (tsearch(session, &sessions, compare) == NULL) {
        return CKR_HOST_MEMORY;
    }
    token->session_count++;
    token->read_only_count += is_read_only(session);
    return CKR_OK;
}

/* With the lock. */
static void remove_session(struct session *session)
{
    struct token_state *token = &tokens[session->slot];
    token->session_count--;
    token->read_only_count -= is_read_only(session);
    token->is_logged_in &= token->session_count > 0;
    tdelete(session, &sessions, compare);
    release(session);
}

CK_RV C_OpenSession(CK_SLOT_ID slot, CK_FLAGS flags, void *application, CK_NOTIFY notify,
                    CK_SESSION_HANDLE *handle)
{
    (void)application;
    (void)notify;
    CK_RV status = state_check(slot);
    if (status != CKR_OK || handle == NULL) {
        return status != CKR_OK ? status : CKR_ARGUMENTS_BAD;
    }
    if (!(flags & CKF_SERIAL_SESSION)) {
        return CKR_SESSION_PARALLEL_NOT_SUPPORTED;
    }
    if (!objects_is_token_present(slot)) {
        return CKR_TOKEN_NOT_PRESENT;
    }
    struct session *session = malloc(sizeof *session);
    status = session != NULL ? state_enter() : CKR_HOST_MEMORY;
    if (status == CKR_OK) {
        *session = (struct session){.handle = ++last_handle,
                                    .slot = slot,
                                    .flags = flags & (CKF_SERIAL_SESSION | CKF_RW_SESSION),
                                    .daemon = state_daemon(),
                                    .batch_delay = state_get_batch_delay()};
        *handle = session->handle;
        status = add_session(session);
        state_leave();
    }
    if (status != CKR_OK) {
        free(session);
    }
    return status;
}

CK_RV C_CloseSession(CK_SESSION_HANDLE handle)
{
    struct session *session = NULL;
    CK_RV status = enter_with(handle, &session);
    if (status == CKR_OK) {
        remove_session(session);
        state_leave();
    }
    return status;
}

struct session_list {
    CK_SLOT_ID slot;
    struct session *first;
};

static void collect_session(const void *node, VISIT visit, void *context)
{
    struct session *session = *(struct session *const *)node;
    struct session_list *list = context;
    if ((visit == postorder || visit == leaf) && session->slot == list->slot) {
        session->next_to_close = list->first;
        list->first = session;
    }
}

CK_RV C_CloseAllSessions(CK_SLOT_ID slot)
{
    CK_RV status = state_check(slot);
    if (status != CKR_OK) {
        return status;
    }
    state_lock();
    struct session_list list = {.slot = slot};
    twalk_r(sessions, collect_session, &list);
    while (list.first != NULL) {
        struct session *session = list.first;
        list.first = session->next_to_close;
        remove_session(session);
    }
    state_leave();
    return CKR_OK;
}

static CK_STATE get_session_state(const struct session *session)
{
    const struct token_state *token = &tokens[session->slot];
    if (!token->is_logged_in) {
        return is_read_only(session) ? CKS_RO_PUBLIC_SESSION : CKS_RW_PUBLIC_SESSION;
    }
    if (token->user == CKU_SO) {
        return CKS_RW_SO_FUNCTIONS;
    }
    return is_read_only(session) ? CKS_RO_USER_FUNCTIONS : CKS_RW_USER_FUNCTIONS;
}

CK_RV C_GetSessionInfo(CK_SESSION_HANDLE handle, CK_SESSION_INFO *info)
{
    struct session *session = NULL;
    CK_RV status = info != NULL ? enter_with(handle, &session) : CKR_ARGUMENTS_BAD;
    if (status == CKR_OK) {
        *info = (CK_SESSION_INFO){
            .slotID = session->slot,
            .state = get_session_state(session),
            .flags = session->flags,
        };
        state_leave();
    }
    return status;
}

/* With the lock. */
static CK_RV log_in(const struct session *session, CK_USER_TYPE user)
{
    struct token_state *token = &tokens[session->slot];
    if (user == CKU_CONTEXT_SPECIFIC) {
        if (session->in_use) {
            return CKR_OPERATION_ACTIVE;
        }
        bool uses_key =
            session->operations[SIGNING].is_active || session->operations[DECRYPTING].is_active;
        return uses_key ? CKR_OK : CKR_OPERATION_NOT_INITIALIZED;
    }
    if (user != CKU_USER && user != CKU_SO) {
        return CKR_USER_TYPE_INVALID;
    }
    if (token->is_logged_in) {
        return user == token->user ? CKR_USER_ALREADY_LOGGED_IN
                                   : CKR_USER_ANOTHER_ALREADY_LOGGED_IN;
    }
    if (user == CKU_SO && token->read_only_count > 0) {
        return CKR_SESSION_READ_ONLY_EXISTS;
    }
    token->is_logged_in = true;
    token->user = user;
    return CKR_OK;
}

/* The daemon authorizes by the process's user, so a login grants nothing and any PIN is valid. */
CK_RV C_Login(CK_SESSION_HANDLE handle, CK_USER_TYPE user, CK_UTF8CHAR *, CK_ULONG)
{
    struct session *session = NULL;
    CK_RV status = enter_with(handle, &session);
    if (status == CKR_OK) {
        status = log_in(session, user);
        state_leave();
    }
    return status;
}

CK_RV C_Logout(CK_SESSION_HANDLE handle)
{
    struct session *session = NULL;
    CK_RV status = enter_with(handle, &session);
    if (status == CKR_OK) {
        status = tokens[session->slot].is_logged_in ? CKR_OK : CKR_USER_NOT_LOGGED_IN;
        tokens[session->slot].is_logged_in = false;
        state_leave();
    }
    return status;
}
