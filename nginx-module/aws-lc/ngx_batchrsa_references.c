/*
 * An EVP_PKEY has no ex_data, so a reference is identified by its address. The
 * process keeps one EVP_PKEY for each distinct reference, and never frees it:
 * the address cannot be reused, and loading a reference again allocates
 * nothing.
 */

#include "ngx_batchrsa_references.h"

#include "formats/keyref.h"


#define NGX_BATCHRSA_MAX_KEY_FILE_SIZE (1024 * 1024)


typedef struct {
    ngx_str_node_t           der_node;
    ngx_rbtree_node_t        address_node;
    EVP_PKEY                *key;
    ngx_batchrsa_reference_t reference;
    u_char                   der[];
} ngx_batchrsa_entry_t;


static BIO      *ngx_batchrsa_copy_to_memory(BIO *bio);
static ngx_int_t ngx_batchrsa_read_reference(BIO *text, u_char **der,
                                             long *size);
static EVP_PKEY *ngx_batchrsa_intern_reference(ngx_str_t *der);
static ngx_batchrsa_entry_t *ngx_batchrsa_create_entry(ngx_str_t *der);
static void                  ngx_batchrsa_raise_error(const char *message);


static ngx_rbtree_node_t ngx_batchrsa_der_sentinel;
static ngx_rbtree_node_t ngx_batchrsa_address_sentinel;

static ngx_rbtree_t ngx_batchrsa_entries_by_der = {&ngx_batchrsa_der_sentinel,
                                                   &ngx_batchrsa_der_sentinel,
                                                   ngx_str_rbtree_insert_value};

static ngx_rbtree_t ngx_batchrsa_entries_by_address = {
    &ngx_batchrsa_address_sentinel, &ngx_batchrsa_address_sentinel,
    ngx_rbtree_insert_value};


EVP_PKEY *
ngx_batchrsa_load_key(BIO *bio, EVP_PKEY **result, pem_password_cb *callback,
                      void *data)
{
    BIO      *copy, *text;
    char     *contents;
    long      size;
    u_char   *der;
    EVP_PKEY *key;

    /* the text is read twice, and bio may be a pipe */

    copy = ngx_batchrsa_copy_to_memory(bio);
    if (copy == NULL) {
        return NULL;
    }

    size = BIO_get_mem_data(copy, &contents);
    text = BIO_new_mem_buf(size ? contents : "", size);

    if (text == NULL) {
        key = NULL;

    } else if (result == NULL
               && ngx_batchrsa_read_reference(text, &der, &size) == NGX_OK)
    {
        key = ngx_batchrsa_intern_reference(&(ngx_str_t){size, der});
        OPENSSL_free(der);

    } else {
        (void) BIO_reset(text);
        key = PEM_read_bio_PrivateKey(text, result, callback, data);
    }

    BIO_free(text);
    BIO_free(copy);

    return key;
}


/* AWS-LC wipes the copy when it is freed. */

static BIO *
ngx_batchrsa_copy_to_memory(BIO *bio)
{
    int    size;
    BIO   *copy;
    u_char buffer[4096];

    copy = BIO_new(BIO_s_mem());

    while (copy && (size = BIO_read(bio, buffer, sizeof(buffer))) > 0) {
        if (BIO_write(copy, buffer, size) != size
            || BIO_pending(copy) > (size_t) NGX_BATCHRSA_MAX_KEY_FILE_SIZE)
        {
            ngx_batchrsa_raise_error("cannot read a key file of over 1 MiB");
            BIO_free(copy);
            copy = NULL;
        }
    }

    ngx_explicit_memzero(buffer, sizeof(buffer));

    return copy;
}


/* Returns NGX_DECLINED unless the first key in text is a reference. */

static ngx_int_t
ngx_batchrsa_read_reference(BIO *text, u_char **der, long *size)
{
    char     *label, *header;
    ngx_int_t rc;

    rc = NGX_AGAIN;

    while (rc == NGX_AGAIN) {
        if (!PEM_read_bio_ex(text, &label, &header, der, size, 0)) {
            ERR_clear_error();
            return NGX_DECLINED;
        }

        if (ngx_strcmp(label, KEYREF_PEM_LABEL) == 0) {
            rc = NGX_OK;

        } else {
            rc = ngx_strstr(label, "PRIVATE KEY") ? NGX_DECLINED : NGX_AGAIN;
            OPENSSL_free(*der);
        }

        OPENSSL_free(label);
        OPENSSL_free(header);
    }

    return rc;
}


/* The caller frees the key. */

static EVP_PKEY *
ngx_batchrsa_intern_reference(ngx_str_t *der)
{
    uint32_t              hash;
    ngx_batchrsa_entry_t *entry;

    hash = OPENSSL_hash32(der->data, der->len);

    entry = (ngx_batchrsa_entry_t *) ngx_str_rbtree_lookup(
        &ngx_batchrsa_entries_by_der, der, hash);

    if (entry == NULL) {
        entry = ngx_batchrsa_create_entry(der);
        if (entry == NULL) {
            return NULL;
        }

        entry->der_node.node.key = hash;
        entry->address_node.key = (ngx_rbtree_key_t) entry->key;

        ngx_rbtree_insert(&ngx_batchrsa_entries_by_der, &entry->der_node.node);
        ngx_rbtree_insert(&ngx_batchrsa_entries_by_address,
                          &entry->address_node);
    }

    EVP_PKEY_up_ref(entry->key);

    return entry->key;
}


static ngx_batchrsa_entry_t *
ngx_batchrsa_create_entry(ngx_str_t *der)
{
    EVP_PKEY             *key;
    const char           *socket;
    X509_PUBKEY          *key_info;
    struct keyref         parsed;
    enum keyref_result    result;
    ngx_batchrsa_entry_t *entry;

    result = keyref_parse_der(&parsed, der->data, der->len);

    if (result != KEYREF_OK) {
        ngx_batchrsa_raise_error(
            result == KEYREF_TOO_NEW
                ? "key reference needs a newer batchrsa: this "
                  "is " BATCHRSA_VERSION
                : "damaged key reference: write it again with "
                  "`batchrsa keyref`");
        return NULL;
    }

    socket = keyref_socket(&parsed, NULL);

    if (ngx_strlen(socket) >= NGX_BATCHRSA_SOCKET_SIZE) {
        ngx_batchrsa_raise_error("BATCHRSA_SOCKET is too long for the path of "
                                 "a Unix socket");
        return NULL;
    }

    key_info = keyref_make_key_info(&parsed, false);
    key = key_info ? X509_PUBKEY_get(key_info) : NULL;
    X509_PUBKEY_free(key_info);

    /* der->len is below NGX_BATCHRSA_MAX_KEY_FILE_SIZE */

    entry = key ? OPENSSL_zalloc(sizeof(*entry) + der->len) : NULL;

    if (entry == NULL) {
        EVP_PKEY_free(key);
        return NULL;
    }

    ngx_memcpy(entry->der, der->data, der->len);

    entry->der_node.str = (ngx_str_t){der->len, entry->der};
    entry->key = key;
    entry->reference.id = parsed.id;

    (void) ngx_cpystrn((u_char *) entry->reference.socket, (u_char *) socket,
                       NGX_BATCHRSA_SOCKET_SIZE);

    return entry;
}


/* nginx appends the message to "cannot load certificate key". */

static void
ngx_batchrsa_raise_error(const char *message)
{
    OPENSSL_PUT_ERROR(PEM, ERR_R_ASN1_LIB);
    ERR_add_error_data(1, message);
}


const ngx_batchrsa_reference_t *
ngx_batchrsa_find_reference(const EVP_PKEY *key)
{
    ngx_rbtree_key_t      address;
    ngx_rbtree_node_t    *node;
    ngx_batchrsa_entry_t *entry;

    address = (ngx_rbtree_key_t) key;
    node = ngx_batchrsa_entries_by_address.root;

    while (node != &ngx_batchrsa_address_sentinel) {
        if (node->key == address) {
            entry = ngx_rbtree_data(node, ngx_batchrsa_entry_t, address_node);
            return &entry->reference;
        }

        node = (address < node->key) ? node->left : node->right;
    }

    return NULL;
}


ngx_uint_t
ngx_batchrsa_tls_is_reference(const EVP_PKEY *key)
{
    return ngx_batchrsa_find_reference(key) != NULL;
}


ngx_int_t
ngx_batchrsa_tls_get_socket(const EVP_PKEY *key,
                            char path[static NGX_BATCHRSA_SOCKET_SIZE])
{
    const ngx_batchrsa_reference_t *reference;

    reference = ngx_batchrsa_find_reference(key);
    if (reference == NULL) {
        return NGX_DECLINED;
    }

    ngx_memcpy(path, reference->socket, NGX_BATCHRSA_SOCKET_SIZE);

    return NGX_OK;
}
