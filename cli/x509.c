#include "cli/x509.h"

#include <string.h>

#include <openssl/err.h>
#include <openssl/x509v3.h>

#include "cli/cli.h"

enum {
    MAX_HOST_BYTES = 253,
    MAX_LABEL_BYTES = 63,
    SERIAL_BITS = 127,
    CLOCK_SLACK_SECONDS = 3600,
};

static bool is_address(const char *name)
{
    ASN1_OCTET_STRING *address = a2i_IPADDRESS(name);
    ASN1_OCTET_STRING_free(address);
    return address != NULL;
}

static bool is_host_name(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_";
    const char *label = strncmp(name, "*.", 2) == 0 ? name + 2 : name;
    for (;;) {
        size_t length = strspn(label, allowed);
        if (length == 0 || length > MAX_LABEL_BYTES) {
            return false;
        }
        if (label[length] != '.') {
            return label[length] == '\0' && strlen(name) <= MAX_HOST_BYTES;
        }
        label += length + 1;
    }
}

void names_add(struct names *names, const char *name)
{
    if (!is_host_name(name) && !is_address(name)) {
        cli_bad_usage("'%s' is not a host name or an IP address. Give each name its own --name, "
                      "and an international one in its xn-- form",
                      name);
    }
    if (names->count == MAX_NAMES) {
        cli_bad_usage("more than %d names", MAX_NAMES);
    }
    names->items[names->count++] = name;
}

static bool add_to_subject(X509_NAME *subject, int field, const char *text)
{
    return X509_NAME_add_entry_by_NID(subject, field, MBSTRING_ASC, (const unsigned char *)text, -1,
                                      -1, 0);
}

static bool has_common_name(const struct names *names)
{
    return strlen(names->items[0]) <= ub_common_name;
}

static bool add_common_name(X509_NAME *subject, const struct names *names)
{
    return !has_common_name(names) || add_to_subject(subject, NID_commonName, names->items[0]);
}

static bool add_alternative_names(STACK_OF(X509_EXTENSION) * *extensions, const struct names *names)
{
    GENERAL_NAMES *all = GENERAL_NAMES_new();
    bool ok = all != NULL;
    for (size_t i = 0; ok && i < names->count; i++) {
        const char *text = names->items[i];
        int type = is_address(text) ? GEN_IPADD : GEN_DNS;
        GENERAL_NAME *name = a2i_GENERAL_NAME(NULL, NULL, NULL, type, text, 0);
        ok = name != NULL && sk_GENERAL_NAME_push(all, name) > 0;
    }
    int critical = !has_common_name(names);
    ok = ok && X509V3_add1_i2d(extensions, NID_subject_alt_name, all, critical, 0) == 1;
    GENERAL_NAMES_free(all);
    return ok;
}

static bool add_extension(STACK_OF(X509_EXTENSION) * *extensions, X509V3_CTX *context, int kind,
                          const char *value)
{
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, context, kind, value);
    bool ok = extension != NULL && X509v3_add_ext(extensions, extension, -1) != NULL;
    X509_EXTENSION_free(extension);
    return ok;
}

static bool add_server_extensions(STACK_OF(X509_EXTENSION) * *extensions, const EVP_PKEY *key,
                                  const struct names *names, X509_EXTENSION *extra)
{
    const char *usage = EVP_PKEY_is_a(key, "RSA-PSS") ? "critical,digitalSignature"
                                                      : "critical,digitalSignature,keyEncipherment";
    return add_alternative_names(extensions, names) &&
           add_extension(extensions, NULL, NID_basic_constraints, "critical,CA:FALSE") &&
           add_extension(extensions, NULL, NID_key_usage, usage) &&
           add_extension(extensions, NULL, NID_ext_key_usage, "serverAuth") &&
           (extra == NULL || X509v3_add_ext(extensions, extra, -1) != NULL);
}

/* SHA-256, unless the key is restricted to another. */
static const EVP_MD *digest_for(EVP_PKEY *key)
{
    int nid = NID_undef;
    bool mandatory = EVP_PKEY_get_default_digest_nid(key, &nid) == 2;
    return mandatory ? EVP_get_digestbynid(nid) : EVP_sha256();
}

static void complain(const char *what)
{
    const char *reason = ERR_reason_error_string(ERR_peek_last_error());
    cli_warn("cannot make a %s: %s", what, reason != NULL ? reason : "OpenSSL gave no reason");
}

X509_REQ *request_new(EVP_PKEY *key, const struct names *names, X509_EXTENSION *extra,
                      bool signed_with_key)
{
    X509_REQ *request = X509_REQ_new();
    X509_NAME *subject = X509_NAME_new();
    STACK_OF(X509_EXTENSION) *extensions = NULL;
    bool ok = request != NULL && subject != NULL && X509_REQ_set_pubkey(request, key) &&
              add_common_name(subject, names) && X509_REQ_set_subject_name(request, subject) &&
              add_server_extensions(&extensions, key, names, extra) &&
              X509_REQ_add_extensions(request, extensions) &&
              (!signed_with_key || X509_REQ_sign(request, key, digest_for(key)) > 0);
    sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
    X509_NAME_free(subject);
    if (!ok) {
        complain("certificate request");
        X509_REQ_free(request);
        return NULL;
    }
    return request;
}

static bool set_serial_and_dates(X509 *certificate, int days)
{
    BIGNUM *serial = BN_new();
    bool ok = serial != NULL && BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
              BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(certificate)) != NULL &&
              X509_gmtime_adj(X509_getm_notBefore(certificate), -CLOCK_SLACK_SECONDS) != NULL &&
              X509_time_adj_ex(X509_getm_notAfter(certificate), days, 0, NULL) != NULL;
    BN_free(serial);
    return ok;
}

static bool set_extensions(X509 *certificate, const struct names *names, X509_EXTENSION *extra)
{
    STACK_OF(X509_EXTENSION) *extensions = NULL;
    X509V3_CTX context;
    X509V3_set_ctx(&context, certificate, certificate, NULL, NULL, 0);
    bool ok = add_server_extensions(&extensions, X509_get0_pubkey(certificate), names, extra) &&
              add_extension(&extensions, &context, NID_subject_key_identifier, "hash");
    for (int i = 0; ok && i < sk_X509_EXTENSION_num(extensions); i++) {
        ok = X509_add_ext(certificate, sk_X509_EXTENSION_value(extensions, i), -1);
    }
    sk_X509_EXTENSION_pop_free(extensions, X509_EXTENSION_free);
    return ok;
}

X509 *self_signed_new(EVP_PKEY *key, const struct names *names, X509_EXTENSION *extra,
                      const char *unit, int days)
{
    X509 *certificate = X509_new();
    X509_NAME *subject = X509_NAME_new();
    bool ok = certificate != NULL && subject != NULL &&
              add_to_subject(subject, NID_organizationalUnitName, unit) &&
              add_common_name(subject, names) && X509_set_version(certificate, X509_VERSION_3) &&
              X509_set_subject_name(certificate, subject) &&
              X509_set_issuer_name(certificate, subject) && X509_set_pubkey(certificate, key) &&
              set_serial_and_dates(certificate, days) &&
              set_extensions(certificate, names, extra) &&
              X509_sign(certificate, key, digest_for(key)) > 0;
    X509_NAME_free(subject);
    if (!ok) {
        complain("certificate");
        X509_free(certificate);
        return NULL;
    }
    return certificate;
}
