#include "keys/other_formats.h"

#include <string.h>

#define UTF16_MESSAGE "UTF-16 text: convert it with iconv -f UTF-16 -t UTF-8"
#define SSH_PUBLIC_MESSAGE "an OpenSSH public key, not a private one"
#define JAVA_CONVERSION                                                                            \
    "convert it with keytool -importkeystore -srckeystore FILE -srcalias NAME -destkeystore "      \
    "key.p12"

static const struct other_format formats[] = {
    {"PuTTY-User-Key-File-", true,
     "a PuTTY key: convert it with puttygen FILE -O private-openssh-new -o key.pem"},
    {"---- BEGIN SSH2 ENCRYPTED PRIVATE KEY", true,
     "an ssh.com key: convert it with puttygen FILE -O private-openssh-new -o key.pem"},
    {"ssh-rsa AAAA", false, SSH_PUBLIC_MESSAGE},
    {"ssh-ed25519 AAAA", false, SSH_PUBLIC_MESSAGE},
    {"ecdsa-sha2-nistp", false, SSH_PUBLIC_MESSAGE},
    {"-----BEGIN PGP PRIVATE KEY BLOCK", true, "an OpenPGP key, which is not supported"},
    {"\xfe\xed\xfe\xed", false, "a JKS keystore: " JAVA_CONVERSION},
    {"\xce\xce\xce\xce", false, "a JCEKS keystore: " JAVA_CONVERSION},
    {"\xff\xfe", false, UTF16_MESSAGE},
    {"\xfe\xff", false, UTF16_MESSAGE},
    {"LS0tLS1CRUdJTi", false, "base64-encoded PEM: convert it with base64 -d"}, /* "-----BEGIN" */
};

const struct other_format *other_format_find(const uint8_t *bytes, size_t size)
{
    for (size_t i = 0; i < sizeof formats / sizeof formats[0]; i++) {
        size_t length = strlen(formats[i].prefix);
        if (size >= length && memcmp(bytes, formats[i].prefix, length) == 0) {
            return &formats[i];
        }
    }
    return nullptr;
}
