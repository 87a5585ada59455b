#include "loadgen/tls_setup.h"

#include <dirent.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

#include <openssl/err.h>

#include "common/command/cli.h"
#include "loadgen/run.h"

static bool accepts(const struct addrinfo *address)
{
    int probe = socket(address->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (probe < 0) {
        return false;
    }
    struct timeval limit = {.tv_sec = 1};
    setsockopt(probe, SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
    bool accepted = connect(probe, address->ai_addr, address->ai_addrlen) == 0;
    close(probe);
    return accepted;
}

static bool resolve(struct tls_setup *setup, const char *text)
{
    char *host = NULL;
    char *port = NULL;
    if (!BIO_parse_hostserv(text, &host, &port, BIO_PARSE_PRIO_HOST) || host == NULL ||
        port == NULL) {
        cli_bad_usage("--tls takes HOST:PORT or [ADDRESS]:PORT, not \"%s\"", text);
    }
    cli_number("the port of --tls", port, 1, UINT16_MAX);
    snprintf(setup->host, sizeof setup->host, "%s", host);
    struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
    int error = getaddrinfo(host, port, &hints, &setup->addresses);
    OPENSSL_free(host);
    OPENSSL_free(port);
    if (error != 0) {
        cli_warn("%s: %s", text, gai_strerror(error));
        return false;
    }
    /* A name such as localhost may have an address on which the server does not listen. */
    setup->address = setup->addresses;
    while (setup->address->ai_next != NULL && !accepts(setup->address)) {
        setup->address = setup->address->ai_next;
    }
    return true;
}

static bool checked(int result, const char *subject)
{
    if (result != 1) {
        cli_warn("%s: %s", subject, run_openssl_cause());
    }
    return result == 1;
}

/* Files without a certificate, such as keys, may lie beside the others. */
static bool trust_folder(SSL_CTX *context, DIR *folder, const char *path)
{
    bool found = false;
    for (struct dirent *entry = readdir(folder); entry != NULL; entry = readdir(folder)) {
        char file[PATH_MAX];
        snprintf(file, sizeof file, "%s/%s", path, entry->d_name);
        if (fnmatch("*.crt", entry->d_name, 0) == 0 || fnmatch("*.pem", entry->d_name, 0) == 0) {
            found |= SSL_CTX_load_verify_file(context, file) == 1;
        }
    }
    ERR_clear_error();
    if (!found) {
        cli_warn("%s: no certificate in a .crt or .pem file", path);
    }
    return found;
}

static bool trust(SSL_CTX *context, const char *path)
{
    DIR *folder = opendir(path);
    if (folder == NULL) {
        return checked(SSL_CTX_load_verify_file(context, path), path);
    }
    bool found = trust_folder(context, folder, path);
    closedir(folder);
    return found;
}

static bool set_verification(struct tls_setup *setup, const struct tls_options *options)
{
    SSL_CTX_set_verify(setup->context, SSL_VERIFY_PEER, NULL);
    X509_VERIFY_PARAM *parameters = SSL_CTX_get0_param(setup->context);
    const char *name = options->server_name != NULL ? options->server_name : setup->host;
    if (!X509_VERIFY_PARAM_set1_ip_asc(parameters, name)) {
        setup->server_name = name;
        if (name[0] == '\0' || strlen(name) > TLSEXT_MAXLEN_host_name) {
            cli_bad_usage("--sni takes a name of 1 to %d bytes", TLSEXT_MAXLEN_host_name);
        }
        if (!checked(X509_VERIFY_PARAM_set1_host(parameters, name, 0), name)) {
            return false;
        }
    }
    if (options->authorities.count == 0) {
        return checked(SSL_CTX_set_default_verify_paths(setup->context), "the system's CAs");
    }
    /* A self-signed family has many certificates with one name: each must count for itself. */
    X509_VERIFY_PARAM_set_flags(parameters, X509_V_FLAG_PARTIAL_CHAIN);
    for (size_t i = 0; i < options->authorities.count; i++) {
        if (!trust(setup->context, options->authorities.items[i])) {
            return false;
        }
    }
    return true;
}

/* A cipher belongs either to TLS 1.3 or to the versions before, and so chooses between them. */
static bool set_protocol(SSL_CTX *context, const struct tls_options *options)
{
    int lowest = options->version;
    int highest = options->version;
    if (options->cooperative.modes != 0 && options->version == 0) {
        lowest = highest = TLS1_2_VERSION;
    }
    if (options->cipher != NULL) {
        bool modern = strncmp(options->cipher, "TLS_", strlen("TLS_")) == 0;
        if (options->version == 0) {
            lowest = modern ? TLS1_3_VERSION : 0;
            highest = modern ? TLS1_3_VERSION : TLS1_2_VERSION;
        } else if (modern != (options->version == TLS1_3_VERSION)) {
            cli_bad_usage("the cipher %s is not for this version of TLS", options->cipher);
        }
        if ((modern ? SSL_CTX_set_ciphersuites(context, options->cipher)
                    : SSL_CTX_set_cipher_list(context, options->cipher)) != 1) {
            cli_bad_usage("OpenSSL has no cipher \"%s\"", options->cipher);
        }
    }
    if (options->version != 0 && options->version < TLS1_2_VERSION) {
        SSL_CTX_set_security_level(context, 0);
    }
    if (SSL_CTX_set1_groups_list(context, options->group) != 1) {
        cli_bad_usage("OpenSSL has no group \"%s\"", options->group);
    }
    return checked(SSL_CTX_set_min_proto_version(context, lowest) &&
                       SSL_CTX_set_max_proto_version(context, highest),
                   "--tls-version");
}

static bool set_identity(SSL_CTX *context, const struct tls_options *options)
{
    const char *certificate = options->certificate;
    const char *key = options->certificate_key != NULL ? options->certificate_key : certificate;
    return certificate == NULL ||
           (checked(SSL_CTX_use_certificate_chain_file(context, certificate), certificate) &&
            checked(SSL_CTX_use_PrivateKey_file(context, key, SSL_FILETYPE_PEM), key));
}

bool tls_setup_init(struct tls_setup *setup, const struct tls_options *options)
{
    setup->context = options->cooperative.modes != 0
                         ? batchrsa_cooperative_context(&options->cooperative)
                         : SSL_CTX_new(TLS_client_method());
    if (!checked(setup->context != NULL, "SSL_CTX_new")) {
        return false;
    }
    SSL_CTX_set_options(setup->context, SSL_OP_NO_TICKET);
    SSL_CTX_set_session_cache_mode(setup->context, SSL_SESS_CACHE_OFF);
    SSL_CTX_set_read_ahead(setup->context, 1);
    return set_protocol(setup->context, options) && resolve(setup, options->address) &&
           set_verification(setup, options) && set_identity(setup->context, options);
}

void tls_setup_free(struct tls_setup *setup)
{
    SSL_CTX_free(setup->context);
    if (setup->addresses != NULL) {
        freeaddrinfo(setup->addresses);
    }
}
