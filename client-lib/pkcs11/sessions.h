/* Sessions, and what each is in the middle of. */
#ifndef PKCS11_SESSIONS_H
#define PKCS11_SESSIONS_H

#include "pkcs11/objects.h"

enum activity {
    SIGNING,
    DECRYPTING,
    DIGESTING,
    ACTIVITIES,
};

/* The first call after C_SignInit() or C_DigestInit() decides, and the others must match. */
enum input_mode {
    INPUT_UNDECIDED,
    INPUT_SINGLE_PART,
    INPUT_MULTI_PART,
};

struct operation {
    bool is_active;
    enum input_mode input_mode;
    struct batchrsa_request request;
    size_t output_size;  /* at most */
    EVP_MD_CTX *hashing; /* or NULL, if the input is kept as it comes */
    struct bytes input;
    struct bytes label;
};

struct search {
    CK_OBJECT_HANDLE *found; /* NULL if there is no search */
    size_t count;
    size_t given;
};

struct session {
    CK_SESSION_HANDLE handle; /* first */
    CK_SLOT_ID slot;
    CK_FLAGS flags;
    bool in_use;
    bool closed;
    struct session *next_to_close; /* only within C_CloseAllSessions() */
    struct endpoint *daemon;
    struct batchrsa_batch_delay batch_delay;
    struct search search;
    struct operation operations[ACTIVITIES];
};

/*
 * Gives the session to this thread, which needs no lock to work with it. The standard leaves it to
 * the program not to use one in two threads at once; here the second gets an error.
 */
[[nodiscard]] CK_RV session_take(CK_SESSION_HANDLE handle, struct session **session);

/* Returns the status. */
CK_RV session_return(struct session *session, CK_RV status);

void operation_clear(struct operation *operation);

/* Takes the lock to check that the module is initialized and that the session exists. */
[[nodiscard]] CK_RV session_validate(CK_SESSION_HANDLE handle);

/* With the lock. */
[[nodiscard]] CK_RV session_check(CK_SESSION_HANDLE handle);
void sessions_clear(void);

#endif
