/* OpenSSL 4.1 deprecates ASN1_STRING_length() for this function, which earlier releases lack. */
#ifndef CLIENT_LIB_ASN1_STRING_H
#define CLIENT_LIB_ASN1_STRING_H

#include <openssl/asn1.h>
#include <openssl/opensslv.h>

/* A macro, since only some releases of BoringSSL declare the function. */
#if OPENSSL_VERSION_NUMBER < 0x40100000
#define ASN1_STRING_get_length(string) ((size_t)ASN1_STRING_length(string))
#endif

#endif
