#include <stdio.h>

#include <mbedtls/ctr_drbg.h>
#include <mbedtls/entropy.h>
#include <mbedtls/net_sockets.h>
#include <mbedtls/ssl.h>
#include <mbedtls/version.h>

#include "tests/devices/device.h"

/* They last as long as the program. */
static mbedtls_entropy_context entropy;
static mbedtls_ctr_drbg_context generator;
static mbedtls_x509_crt authority;
static mbedtls_x509_crt certificate;
static mbedtls_pk_context key;
static mbedtls_ssl_config config;
static int cipher_suites[2];

static void load(const struct device *device)
{
    mbedtls_entropy_init(&entropy);
    mbedtls_ctr_drbg_init(&generator);
    mbedtls_x509_crt_init(&authority);
    mbedtls_x509_crt_init(&certificate);
    mbedtls_pk_init(&key);
    require(!mbedtls_ctr_drbg_seed(&generator, mbedtls_entropy_func, &entropy, NULL, 0), "seed");
    require(!mbedtls_x509_crt_parse_file(&authority, device->authority_file), "CA");
    require(!mbedtls_x509_crt_parse_file(&certificate, device->certificate_file), "certificate");
#if MBEDTLS_VERSION_MAJOR >= 3
    require(psa_crypto_init() == PSA_SUCCESS, "start");
    require(!mbedtls_pk_parse_keyfile(&key, device->key_file, NULL, mbedtls_ctr_drbg_random,
                                      &generator),
            "key");
#else
    require(!mbedtls_pk_parse_keyfile(&key, device->key_file, NULL), "key");
#endif
}

static void configure(const struct device *device)
{
    mbedtls_ssl_config_init(&config);
    require(!mbedtls_ssl_config_defaults(&config, MBEDTLS_SSL_IS_CLIENT,
                                         MBEDTLS_SSL_TRANSPORT_STREAM, MBEDTLS_SSL_PRESET_DEFAULT),
            "defaults");
    mbedtls_ssl_conf_rng(&config, mbedtls_ctr_drbg_random, &generator);
    mbedtls_ssl_conf_authmode(&config, MBEDTLS_SSL_VERIFY_REQUIRED);
    mbedtls_ssl_conf_ca_chain(&config, &authority, NULL);
    require(!mbedtls_ssl_conf_own_cert(&config, &certificate, &key), "identity");
    cipher_suites[0] = mbedtls_ssl_get_ciphersuite_id(device->cipher_suite);
    require(cipher_suites[0] != 0, "cipher suite");
    mbedtls_ssl_conf_ciphersuites(&config, cipher_suites);
#if MBEDTLS_VERSION_MAJOR >= 3
    mbedtls_ssl_conf_max_tls_version(&config, MBEDTLS_SSL_VERSION_TLS1_2);
#endif
}

void device_talk(const struct device *device, int socket)
{
    load(device);
    configure(device);
    mbedtls_net_context network = {.fd = socket};
    mbedtls_ssl_context session;
    mbedtls_ssl_init(&session);
    require(!mbedtls_ssl_setup(&session, &config), "set up");
    require(!mbedtls_ssl_set_hostname(&session, device->server_name), "name");
    mbedtls_ssl_set_bio(&session, &network, mbedtls_net_send, mbedtls_net_recv, NULL);
    require(!mbedtls_ssl_handshake(&session), "handshake");
    unsigned char text[256];
    for (int size; (size = mbedtls_ssl_read(&session, text, sizeof text)) > 0;) {
        fwrite(text, 1, (size_t)size, stdout);
    }
    mbedtls_ssl_free(&session);
}
