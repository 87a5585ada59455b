/*
 * Needs a daemon with keys whose certificates are named rsa, pss-sha384, p256, p384 and ed25519.
 * With a file's name for an argument, it only signs from many threads, until that file exists.
 */
#include <fcntl.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cmocka.h>
#include <openssl/ec.h>
#include <openssl/rsa.h>
#include <openssl/x509.h>
#include <p11-kit/pkcs11.h>

#define OK(call) assert_int_equal(module->call, CKR_OK)
#define GIVES(status, call) assert_int_equal(module->call, status)

enum {
    THREADS = 16,
    ROOM = 512
};

static CK_FUNCTION_LIST *module;
static CK_SESSION_HANDLE session;
static CK_BYTE message[] = "a message of more than a few bytes";
static CK_MECHANISM rsa_sha256 = {CKM_SHA256_RSA_PKCS, NULL, 0};
static CK_MECHANISM plain_rsa = {CKM_RSA_PKCS, NULL, 0};

static int start(void **state)
{
    (void)state;
    return C_GetFunctionList(&module) != CKR_OK || module->C_Initialize(NULL) != CKR_OK ||
           module->C_OpenSession(0, CKF_SERIAL_SESSION | CKF_RW_SESSION, NULL, NULL, &session) !=
               CKR_OK;
}

static int tear_down(void **state)
{
    (void)state;
    return module->C_Finalize(NULL) != CKR_OK;
}

static CK_OBJECT_HANDLE find(CK_OBJECT_CLASS class, char *label)
{
    CK_ATTRIBUTE wanted[] = {{CKA_CLASS, &class, sizeof class}, {CKA_LABEL, label, strlen(label)}};
    CK_OBJECT_HANDLE found[2];
    CK_ULONG count = 0;
    OK(C_FindObjectsInit(session, wanted, 2));
    GIVES(CKR_OPERATION_ACTIVE, C_FindObjectsInit(session, wanted, 2));
    OK(C_FindObjects(session, found, 2, &count));
    OK(C_FindObjectsFinal(session));
    assert_int_equal(count, 1);
    return found[0];
}

static EVP_PKEY *public_key(char *label)
{
    CK_BYTE der[2048];
    CK_ATTRIBUTE value = {CKA_VALUE, der, sizeof der};
    OK(C_GetAttributeValue(session, find(CKO_CERTIFICATE, label), &value, 1));
    const unsigned char *next = der;
    X509 *certificate = d2i_X509(NULL, &next, (long)value.ulValueLen);
    EVP_PKEY *key = X509_get_pubkey(certificate);
    X509_free(certificate);
    assert_non_null(key);
    return key;
}

static size_t ecdsa_to_der(CK_BYTE *signature, int half)
{
    ECDSA_SIG *pair = ECDSA_SIG_new();
    ECDSA_SIG_set0(pair, BN_bin2bn(signature, half, NULL), BN_bin2bn(signature + half, half, NULL));
    int size = i2d_ECDSA_SIG(pair, &signature);
    ECDSA_SIG_free(pair);
    return (size_t)size;
}

static bool verifies(EVP_PKEY *key, const char *hash, const CK_MECHANISM *mechanism,
                     CK_BYTE *signature, size_t size)
{
    EVP_MD_CTX *verifier = EVP_MD_CTX_new();
    EVP_PKEY_CTX *settings = NULL;
    EVP_DigestVerifyInit_ex(verifier, &settings, hash, NULL, NULL, key, NULL);
    if (mechanism->pParameter != NULL) {
        const CK_RSA_PKCS_PSS_PARAMS *pss = mechanism->pParameter;
        EVP_PKEY_CTX_set_rsa_padding(settings, RSA_PKCS1_PSS_PADDING);
        EVP_PKEY_CTX_set_rsa_mgf1_md(settings, EVP_sha256());
        EVP_PKEY_CTX_set_rsa_pss_saltlen(settings, (int)pss->sLen);
    }
    if (EVP_PKEY_is_a(key, "EC")) {
        size = ecdsa_to_der(signature, (int)size / 2);
    }
    bool is_good = EVP_DigestVerify(verifier, signature, size, message, sizeof message) == 1;
    EVP_MD_CTX_free(verifier);
    return is_good;
}

static void every_signature_verifies_in_one_part_and_in_many(void **state)
{
    (void)state;
    CK_RSA_PKCS_PSS_PARAMS pss = {CKM_SHA384, CKG_MGF1_SHA256, 7};
    struct {
        char *label;
        CK_MECHANISM mechanism;
        const char *hash;
        bool takes_digest;
    } cases[] = {
        {"rsa", rsa_sha256, "SHA256", false},
        {"rsa", {CKM_SHA1_RSA_PKCS, NULL, 0}, "SHA1", false},
        {"rsa", {CKM_SHA384_RSA_PKCS_PSS, &pss, sizeof pss}, "SHA384", false},
        {"rsa", {CKM_RSA_PKCS_PSS, &pss, sizeof pss}, "SHA384", true},
        {"rsa", plain_rsa, "MD5-SHA1", true},
        {"p256", {CKM_ECDSA, NULL, 0}, "SHA512", true},
        {"p256", {CKM_ECDSA_SHA224, NULL, 0}, "SHA224", false},
        {"p384", {CKM_ECDSA_SHA512, NULL, 0}, "SHA512", false},
        {"ed25519", {CKM_EDDSA, NULL, 0}, NULL, false},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        CK_BYTE input[ROOM];
        size_t input_size = sizeof message;
        memcpy(input, message, sizeof message);
        if (cases[i].takes_digest) {
            EVP_Q_digest(NULL, cases[i].hash, NULL, message, sizeof message, input, &input_size);
        }
        EVP_PKEY *key = public_key(cases[i].label);
        CK_OBJECT_HANDLE handle = find(CKO_PRIVATE_KEY, cases[i].label);
        CK_BYTE signature[ROOM];
        CK_ULONG size = 0;
        OK(C_SignInit(session, &cases[i].mechanism, handle));
        OK(C_Sign(session, input, input_size, NULL, &size));
        CK_ULONG too_few = size - 1;
        GIVES(CKR_BUFFER_TOO_SMALL, C_Sign(session, input, input_size, signature, &too_few));
        assert_int_equal(too_few, size);
        OK(C_Sign(session, input, input_size, signature, &size));
        assert_true(verifies(key, cases[i].hash, &cases[i].mechanism, signature, size));
        GIVES(CKR_OPERATION_NOT_INITIALIZED, C_SignFinal(session, signature, &size));

        OK(C_SignInit(session, &cases[i].mechanism, handle));
        OK(C_SignUpdate(session, input, 5));
        OK(C_SignUpdate(session, input + 5, input_size - 5));
        OK(C_SignFinal(session, signature, &size));
        assert_true(verifies(key, cases[i].hash, &cases[i].mechanism, signature, size));
        EVP_PKEY_free(key);
    }
}

static CK_RV sign_plainly(CK_BYTE *input, CK_ULONG input_size, CK_BYTE *signature)
{
    CK_ULONG size = ROOM;
    OK(C_SignInit(session, &plain_rsa, find(CKO_PRIVATE_KEY, "rsa")));
    return module->C_Sign(session, input, input_size, signature, &size);
}

static void plain_rsa_signs_only_a_digest_info(void **state)
{
    (void)state;
    CK_BYTE info[ROOM] = {0x30, 0x31, 0x30, 0x0d, 0x06, 0x09, 0x60, 0x86, 0x48, 0x01,
                          0x65, 0x03, 0x04, 0x02, 0x01, 0x05, 0x00, 0x04, 0x20};
    const size_t header = 19;
    const size_t whole = header + 32;
    EVP_Q_digest(NULL, "SHA256", NULL, message, sizeof message, info + header, NULL);
    CK_BYTE signature[ROOM];
    EVP_PKEY *key = public_key("rsa");
    assert_int_equal(sign_plainly(info, whole, signature), CKR_OK);
    assert_true(verifies(key, "SHA256", &plain_rsa, signature, 256));
    EVP_PKEY_free(key);
    for (size_t size = 0; size < 70; size++) {
        if (size != whole && size != 36) {
            assert_int_equal(sign_plainly(info, size, signature), CKR_DATA_INVALID);
        }
    }
    for (size_t i = 0; i < header; i++) {
        info[i] ^= 0x40;
        assert_int_equal(sign_plainly(info, whole, signature), CKR_DATA_INVALID);
        info[i] ^= 0x40;
    }
}

static void decryption_tells_its_size_and_keeps_its_place(void **state)
{
    (void)state;
    CK_RSA_PKCS_OAEP_PARAMS oaep = {CKM_SHA256, CKG_MGF1_SHA1, CKZ_DATA_SPECIFIED, "label", 5};
    CK_MECHANISM mechanisms[] = {plain_rsa, {CKM_RSA_PKCS_OAEP, &oaep, sizeof oaep}};
    CK_OBJECT_HANDLE handle = find(CKO_PRIVATE_KEY, "rsa");
    EVP_PKEY *key = public_key("rsa");
    for (int is_oaep = 0; is_oaep < 2; is_oaep++) {
        EVP_PKEY_CTX *context = EVP_PKEY_CTX_new(key, NULL);
        EVP_PKEY_encrypt_init(context);
        if (is_oaep) {
            EVP_PKEY_CTX_set_rsa_padding(context, RSA_PKCS1_OAEP_PADDING);
            EVP_PKEY_CTX_set_rsa_oaep_md(context, EVP_sha256());
            EVP_PKEY_CTX_set_rsa_mgf1_md(context, EVP_sha1());
            EVP_PKEY_CTX_set0_rsa_oaep_label(context, OPENSSL_strdup("label"), 5);
        }
        CK_BYTE secret[256];
        size_t secret_size = sizeof secret;
        EVP_PKEY_encrypt(context, secret, &secret_size, message, sizeof message);
        EVP_PKEY_CTX_free(context);

        CK_BYTE plain[ROOM];
        CK_ULONG size = 1;
        OK(C_DecryptInit(session, &mechanisms[is_oaep], handle));
        GIVES(CKR_BUFFER_TOO_SMALL, C_Decrypt(session, secret, sizeof secret, plain, &size));
        assert_int_equal(size, sizeof message);
        OK(C_Decrypt(session, secret, sizeof secret, plain, &size));
        assert_memory_equal(plain, message, sizeof message);

        secret[100] ^= 1;
        size = ROOM;
        OK(C_DecryptInit(session, &mechanisms[is_oaep], handle));
        GIVES(is_oaep ? CKR_ENCRYPTED_DATA_INVALID : CKR_OK,
              C_Decrypt(session, secret, sizeof secret, plain, &size));
        OK(C_DecryptInit(session, &mechanisms[is_oaep], handle));
        GIVES(CKR_ENCRYPTED_DATA_LEN_RANGE, C_Decrypt(session, secret, 255, plain, &size));
    }
    EVP_PKEY_free(key);
}

static void attributes_fail_one_by_one(void **state)
{
    (void)state;
    CK_BYTE ids[3][32];
    CK_OBJECT_CLASS classes[] = {CKO_PRIVATE_KEY, CKO_PUBLIC_KEY, CKO_CERTIFICATE};
    for (size_t i = 0; i < 3; i++) {
        OK(C_GetAttributeValue(session, find(classes[i], "rsa"),
                               &(CK_ATTRIBUTE){CKA_ID, ids[i], 32}, 1));
        assert_memory_equal(ids[i], ids[0], 32);
    }
    CK_BYTE room[ROOM];
    CK_ATTRIBUTE some[] = {{CKA_PRIME_1, room, ROOM},
                           {CKA_EC_POINT, room, ROOM},
                           {CKA_MODULUS, room, 255},
                           {CKA_MODULUS, NULL, 0}};
    CK_RV first[] = {CKR_ATTRIBUTE_SENSITIVE, CKR_ATTRIBUTE_TYPE_INVALID, CKR_BUFFER_TOO_SMALL};
    for (size_t i = 0; i < 3; i++) {
        CK_ATTRIBUTE pair[] = {some[i], some[3]};
        GIVES(first[i], C_GetAttributeValue(session, find(CKO_PRIVATE_KEY, "rsa"), pair, 2));
        assert_int_equal(pair[0].ulValueLen, CK_UNAVAILABLE_INFORMATION);
        assert_int_equal(pair[1].ulValueLen, 256);
    }
    GIVES(CKR_OBJECT_HANDLE_INVALID, C_GetAttributeValue(session, 0, some, 1));
}

static void misuse_gets_the_standards_answers(void **state)
{
    (void)state;
    CK_OBJECT_HANDLE rsa = find(CKO_PRIVATE_KEY, "rsa");
    CK_RSA_PKCS_PSS_PARAMS other_hash = {CKM_SHA384, CKG_MGF1_SHA256, 7};
    CK_MECHANISM pss = {CKM_SHA256_RSA_PKCS_PSS, &other_hash, sizeof other_hash};
    GIVES(CKR_CRYPTOKI_ALREADY_INITIALIZED, C_Initialize(NULL));
    OK(C_Login(session, CKU_USER, message, 4));
    GIVES(CKR_TOKEN_WRITE_PROTECTED, C_DestroyObject(session, rsa));
    GIVES(CKR_MECHANISM_INVALID, C_SignInit(session, &(CK_MECHANISM){CKM_RSA_X_509, NULL, 0}, rsa));
    GIVES(CKR_MECHANISM_PARAM_INVALID, C_SignInit(session, &pss, rsa));
    GIVES(CKR_KEY_TYPE_INCONSISTENT,
          C_SignInit(session, &plain_rsa, find(CKO_PRIVATE_KEY, "p256")));
    GIVES(CKR_KEY_HANDLE_INVALID, C_SignInit(session, &plain_rsa, find(CKO_PUBLIC_KEY, "rsa")));
    OK(C_SignInit(session, &plain_rsa, rsa));
    GIVES(CKR_OPERATION_ACTIVE, C_SignInit(session, &plain_rsa, rsa));
    OK(C_CloseSession(session));
    GIVES(CKR_SESSION_HANDLE_INVALID, C_SignInit(session, &plain_rsa, rsa));
    OK(C_Finalize(NULL));
    GIVES(CKR_CRYPTOKI_NOT_INITIALIZED, C_SignInit(session, &plain_rsa, rsa));
    OK(C_Initialize(NULL));
}

static void test_unsupported_calls_check_initialization_and_session_first(void **state)
{
    CK_SESSION_HANDLE invalid = session + 1;
    CK_SLOT_ID slot = 0;
    GIVES(CKR_FUNCTION_NOT_SUPPORTED, C_EncryptInit(session, &plain_rsa, 1));
    GIVES(CKR_FUNCTION_NOT_PARALLEL, C_CancelFunction(session));
    GIVES(CKR_TOKEN_WRITE_PROTECTED, C_InitToken(0, message, 4, message));
    GIVES(CKR_FUNCTION_NOT_SUPPORTED, C_WaitForSlotEvent(CKF_DONT_BLOCK, &slot, nullptr));
    GIVES(CKR_SLOT_ID_INVALID, C_InitToken(2, message, 4, message));
    const CK_RV expected[] = {CKR_SESSION_HANDLE_INVALID, CKR_CRYPTOKI_NOT_INITIALIZED};
    for (size_t i = 0; i < 2; i++) {
        GIVES(expected[i], C_EncryptInit(invalid, &plain_rsa, 1));
        GIVES(expected[i], C_DestroyObject(invalid, 1));
        GIVES(expected[i], C_CancelFunction(invalid));
        GIVES(expected[i], C_SeedRandom(invalid, message, 1));
        GIVES(expected[i], C_GenerateRandom(invalid, message, 1));
        GIVES(expected[i], C_Login(invalid, 99, nullptr, 0));
        GIVES(i == 0 ? CKR_OK : CKR_CRYPTOKI_NOT_INITIALIZED, C_Finalize(nullptr));
    }
    GIVES(CKR_CRYPTOKI_NOT_INITIALIZED, C_InitToken(0, message, 4, message));
    GIVES(CKR_CRYPTOKI_NOT_INITIALIZED, C_WaitForSlotEvent(CKF_DONT_BLOCK, &slot, nullptr));
    assert_int_equal(start(state), 0);
}

static CK_STATE get_session_state(CK_SESSION_HANDLE handle)
{
    CK_SESSION_INFO info;
    OK(C_GetSessionInfo(handle, &info));
    return info.state;
}

static void test_login_checks_user_type_and_state(void **)
{
    CK_SESSION_HANDLE read_only = 0;
    GIVES(CKR_USER_TYPE_INVALID, C_Login(session, 99, message, 4));
    GIVES(CKR_OPERATION_NOT_INITIALIZED, C_Login(session, CKU_CONTEXT_SPECIFIC, message, 4));
    GIVES(CKR_USER_NOT_LOGGED_IN, C_Logout(session));
    OK(C_Login(session, CKU_SO, message, 4));
    assert_int_equal(get_session_state(session), CKS_RW_SO_FUNCTIONS);
    GIVES(CKR_USER_ANOTHER_ALREADY_LOGGED_IN, C_Login(session, CKU_USER, message, 4));
    GIVES(CKR_SESSION_READ_WRITE_SO_EXISTS,
          C_OpenSession(0, CKF_SERIAL_SESSION, nullptr, nullptr, &read_only));
    OK(C_Logout(session));

    OK(C_OpenSession(0, CKF_SERIAL_SESSION, nullptr, nullptr, &read_only));
    GIVES(CKR_SESSION_READ_ONLY_EXISTS, C_Login(session, CKU_SO, message, 4));
    OK(C_Login(session, CKU_USER, message, 4));
    GIVES(CKR_USER_ALREADY_LOGGED_IN, C_Login(read_only, CKU_USER, message, 4));
    assert_int_equal(get_session_state(read_only), CKS_RO_USER_FUNCTIONS);
    OK(C_SignInit(session, &plain_rsa, find(CKO_PRIVATE_KEY, "rsa")));
    OK(C_Login(session, CKU_CONTEXT_SPECIFIC, message, 4));
}

static void test_tokens_have_separate_sessions_and_logins(void **)
{
    CK_SESSION_HANDLE other = 0;
    OK(C_OpenSession(1, CKF_SERIAL_SESSION, nullptr, nullptr, &other));
    OK(C_Login(other, CKU_USER, message, 4));
    assert_int_equal(get_session_state(session), CKS_RW_PUBLIC_SESSION);
    OK(C_CloseAllSessions(1));
    GIVES(CKR_SESSION_HANDLE_INVALID, C_CloseSession(other));
    assert_int_equal(get_session_state(session), CKS_RW_PUBLIC_SESSION);
    OK(C_OpenSession(1, CKF_SERIAL_SESSION, nullptr, nullptr, &other));
    assert_int_equal(get_session_state(other), CKS_RO_PUBLIC_SESSION);
}

static void test_single_part_and_multi_part_calls_do_not_mix(void **)
{
    CK_MECHANISM sha256 = {CKM_SHA256, nullptr, 0};
    CK_BYTE output[ROOM];
    CK_ULONG size = ROOM;
    OK(C_DigestInit(session, &sha256));
    OK(C_DigestUpdate(session, message, 5));
    GIVES(CKR_OPERATION_ACTIVE, C_Digest(session, message, 5, output, &size));
    GIVES(CKR_OPERATION_NOT_INITIALIZED, C_DigestFinal(session, output, &size));

    OK(C_DigestInit(session, &sha256));
    OK(C_Digest(session, message, 5, nullptr, &size));
    GIVES(CKR_OPERATION_ACTIVE, C_DigestUpdate(session, message, 5));

    OK(C_SignInit(session, &rsa_sha256, find(CKO_PRIVATE_KEY, "rsa")));
    OK(C_SignUpdate(session, message, 5));
    size = ROOM;
    GIVES(CKR_OPERATION_ACTIVE, C_Sign(session, message, 5, output, &size));
}

static void test_allowed_mechanisms_depend_on_the_key(void **)
{
    const struct {
        char *label;
        size_t count;
        CK_MECHANISM_TYPE first;
        CK_MECHANISM_TYPE last;
    } cases[] = {
        {"rsa", 13, CKM_SHA256_RSA_PKCS, CKM_RSA_PKCS_OAEP},
        {"pss-sha384", 2, CKM_SHA384_RSA_PKCS_PSS, CKM_RSA_PKCS_PSS},
        {"p256", 6, CKM_ECDSA_SHA256, CKM_ECDSA},
        {"ed25519", 1, CKM_EDDSA, CKM_EDDSA},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        CK_MECHANISM_TYPE types[32];
        CK_ATTRIBUTE attribute = {CKA_ALLOWED_MECHANISMS, types, sizeof types};
        OK(C_GetAttributeValue(session, find(CKO_PRIVATE_KEY, cases[i].label), &attribute, 1));
        assert_int_equal(attribute.ulValueLen, cases[i].count * sizeof *types);
        assert_int_equal(types[0], cases[i].first);
        assert_int_equal(types[cases[i].count - 1], cases[i].last);
    }
}

static void test_random_bytes_are_generated(void **)
{
    CK_BYTE outputs[2][32] = {};
    CK_TOKEN_INFO token;
    OK(C_GetTokenInfo(0, &token));
    assert_true(token.flags & CKF_RNG);
    OK(C_GenerateRandom(session, outputs[0], 32));
    OK(C_GenerateRandom(session, outputs[1], 32));
    assert_memory_not_equal(outputs[0], outputs[1], 16);
    assert_memory_not_equal(outputs[0] + 16, outputs[1] + 16, 16);
    GIVES(CKR_ARGUMENTS_BAD, C_GenerateRandom(session, nullptr, 1));
    GIVES(CKR_RANDOM_SEED_NOT_SUPPORTED, C_SeedRandom(session, message, 1));
}

struct signer {
    CK_OBJECT_HANDLE handle;
    EVP_PKEY *key;
    const char *until; /* a file, or NULL for a few */
};

/* Returns NULL if all went well. */
static void *sign_some(void *argument)
{
    const struct signer *signer = argument;
    CK_SESSION_HANDLE own = 0;
    bool ok = module->C_OpenSession(0, CKF_SERIAL_SESSION, NULL, NULL, &own) == CKR_OK;
    for (int i = 0; ok && (signer->until != NULL ? access(signer->until, F_OK) != 0 : i < 8); i++) {
        CK_BYTE signature[ROOM];
        CK_ULONG size = ROOM;
        ok = module->C_SignInit(own, &rsa_sha256, signer->handle) == CKR_OK &&
             module->C_Sign(own, message, sizeof message, signature, &size) == CKR_OK &&
             verifies(signer->key, "SHA256", &rsa_sha256, signature, size);
    }
    return ok ? NULL : argument;
}

static void threads_sign_together(void **state)
{
    struct signer signer = {find(CKO_PRIVATE_KEY, "rsa"), public_key("rsa"), *state};
    pthread_t threads[THREADS];
    for (size_t i = 0; i < THREADS; i++) {
        assert_int_equal(pthread_create(&threads[i], NULL, sign_some, &signer), 0);
    }
    for (size_t i = 0; i < THREADS; i++) {
        void *failure = NULL;
        pthread_join(threads[i], &failure);
        assert_null(failure);
    }
    EVP_PKEY_free(signer.key);
}

static void a_child_starts_again_with_its_parents_handles(void **state)
{
    (void)state;
    struct signer signer = {find(CKO_PRIVATE_KEY, "rsa"), public_key("rsa"), NULL};
    assert_null(sign_some(&signer));
    pid_t child = fork();
    if (child == 0) {
        _exit(module->C_Logout(session) != CKR_CRYPTOKI_NOT_INITIALIZED ||
              module->C_Initialize(NULL) != CKR_OK ||
              module->C_Logout(session) != CKR_SESSION_HANDLE_INVALID ||
              sign_some(&signer) != NULL);
    }
    assert_null(sign_some(&signer));
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
    EVP_PKEY_free(signer.key);
}

static void finalizing_closes_every_descriptor(void **state)
{
    for (int life = 0; life < 2; life++) {
        int lowest_free = dup(0);
        close(lowest_free);
        struct signer signer = {find(CKO_PRIVATE_KEY, "rsa"), public_key("rsa"), NULL};
        assert_null(sign_some(&signer));
        EVP_PKEY_free(signer.key);
        assert_int_not_equal(fcntl(lowest_free, F_GETFD), -1);
        assert_int_equal(tear_down(state), 0);
        for (int i = 0; i < 3; i++) {
            assert_int_equal(fcntl(lowest_free + i, F_GETFD), -1);
        }
        assert_int_equal(start(state), 0);
    }
}

#define CASE(function) cmocka_unit_test_prestate_setup_teardown(function, start, tear_down, argv[1])

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        CASE(every_signature_verifies_in_one_part_and_in_many),
        CASE(plain_rsa_signs_only_a_digest_info),
        CASE(decryption_tells_its_size_and_keeps_its_place),
        CASE(attributes_fail_one_by_one),
        CASE(misuse_gets_the_standards_answers),
        CASE(test_unsupported_calls_check_initialization_and_session_first),
        CASE(test_login_checks_user_type_and_state),
        CASE(test_tokens_have_separate_sessions_and_logins),
        CASE(test_single_part_and_multi_part_calls_do_not_mix),
        CASE(test_allowed_mechanisms_depend_on_the_key),
        CASE(test_random_bytes_are_generated),
        CASE(a_child_starts_again_with_its_parents_handles),
        CASE(finalizing_closes_every_descriptor),
        CASE(threads_sign_together),
    };
    if (argc > 1) {
        cmocka_set_test_filter("threads_sign_together");
    }
    return cmocka_run_group_tests(tests, NULL, NULL);
}
