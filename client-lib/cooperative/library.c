/* Process-wide OpenSSL state: the library context and the error codes. */
#include "cooperative/cooperative.h"

#include <openssl/err.h>

/* Never freed: a certificate or a session may outlive its context, and still points here. */
OSSL_LIB_CTX *cooperative_library;

static int error_library;

bool cooperative_fail(enum cooperative_reason reason)
{
    ERR_raise(error_library, reason);
    return false;
}

void cooperative_load_error_strings(void)
{
    static ERR_STRING_DATA name[] = {{0, COOPERATIVE_PROVIDER_NAME}, {0}};
    static ERR_STRING_DATA reasons[] = {
        {COOPERATIVE_BAD_OPTIONS, "bad options for a cooperating client"},
        {COOPERATIVE_BAD_TERMS, "the server's terms are malformed, or were not offered"},
        {COOPERATIVE_BAD_EXPONENT, "the server's exponent is not listed, or below the minimum"},
        {COOPERATIVE_BAD_VECTOR, "the certificate has no valid vector for client-aided RSA"},
        {COOPERATIVE_PUZZLE_TOO_HARD, "the server's puzzle is above the client's cap"},
        {COOPERATIVE_NO_SOLUTION, "the server's puzzle has no solution"},
        {COOPERATIVE_KEY_TOO_LARGE, "the server's key is too large for its terms"},
        {COOPERATIVE_LOST_HANDSHAKE, "the info callback was replaced during the handshake"},
        {0},
    };
    error_library = ERR_get_next_error_library();
    name[0].error = ERR_PACK(error_library, 0, 0);
    ERR_load_strings(error_library, name);
    ERR_load_strings(error_library, reasons);
}
