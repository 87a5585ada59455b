#include <stdio.h>
#include <string.h>

/* This one says how the library was built, and must come before its other headers. */
#include <wolfssl/options.h>

#include <wolfssl/ssl.h>

#include "tests/devices/device.h"

static WOLFSSL_CTX *configure(const struct device *device)
{
    bool modern = strncmp(device->cipher_suite, "TLS13", strlen("TLS13")) == 0;
    WOLFSSL_CTX *context =
        wolfSSL_CTX_new(modern ? wolfTLSv1_3_client_method() : wolfTLSv1_2_client_method());
    require(context != NULL, "context");
    wolfSSL_CTX_set_verify(context, WOLFSSL_VERIFY_PEER, NULL);
    require(wolfSSL_CTX_load_verify_locations(context, device->authority_file, NULL) == 1, "CA");
    require(wolfSSL_CTX_use_certificate_chain_file(context, device->certificate_file) == 1,
            "certificate");
    require(wolfSSL_CTX_use_PrivateKey_file(context, device->key_file, WOLFSSL_FILETYPE_PEM) == 1,
            "key");
    require(wolfSSL_CTX_set_cipher_list(context, device->cipher_suite) == 1, "cipher suite");
    return context;
}

void device_talk(const struct device *device, int socket)
{
    require(wolfSSL_Init() == 1, "start");
    WOLFSSL_CTX *context = configure(device);
    WOLFSSL *session = wolfSSL_new(context);
    require(session != NULL && wolfSSL_set_fd(session, socket) == 1, "session");
    require(wolfSSL_check_domain_name(session, device->server_name) == 1, "name");
    require(wolfSSL_connect(session) == 1, "handshake");
    char text[256];
    for (int size; (size = wolfSSL_read(session, text, sizeof text)) > 0;) {
        fwrite(text, 1, (size_t)size, stdout);
    }
    wolfSSL_free(session);
    wolfSSL_CTX_free(context);
    wolfSSL_Cleanup();
}
