package batchrsa

import (
	"bytes"
	"crypto"
	"crypto/rsa"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
)

var (
	errUnrecognised = errors.New("not a certificate, public key or key reference (in DER, or PEM as ASCII or UTF-8), or a damaged one")

	oidRSA    = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 1}
	oidRSAPSS = asn1.ObjectIdentifier{1, 2, 840, 113549, 1, 1, 10}
)

type keyReference struct {
	Magic     string
	Version   int
	PublicKey asn1.RawValue
}

// ReadPublicKey is ReadAnyPublicKey for RSA alone.
func ReadPublicKey(path string) (*rsa.PublicKey, error) {
	public, err := ReadAnyPublicKey(path)
	key, ok := public.(*rsa.PublicKey)
	if err == nil && !ok {
		err = fmt.Errorf("batchrsa: %s: its key is not RSA: use ReadAnyPublicKey", path)
	}
	return key, err
}

// ReadAnyPublicKey reads a certificate, public key or key reference, in PEM or DER; of several in one
// file, the first. The socket that a reference records is not used.
func ReadAnyPublicKey(path string) (crypto.PublicKey, error) {
	content, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	defer clear(content) // it may hold a private key too
	key, err := parsePublicFile(content)
	if err != nil {
		return nil, fmt.Errorf("batchrsa: %s: %w", path, err)
	}
	return key, nil
}

// parsePublicFile never goes on to a second certificate: that one is the issuer's.
func parsePublicFile(content []byte) (crypto.PublicKey, error) {
	block, rest := pem.Decode(bytes.TrimPrefix(content, []byte("\ufeff")))
	if block == nil {
		return parsePublicKey(content)
	}
	cause := errUnrecognised
	for ; block != nil; block, rest = pem.Decode(rest) {
		if strings.HasSuffix(block.Type, "PRIVATE KEY") {
			clear(block.Bytes)
			cause = errors.New("this is a private key; give its certificate, public key or key reference")
		} else if !strings.HasSuffix(block.Type, "PARAMETERS") {
			return parsePublicKey(block.Bytes)
		}
	}
	return nil, cause
}

func parsePublicKey(der []byte) (crypto.PublicKey, error) {
	// A TRUSTED CERTIFICATE has its trust settings after the certificate.
	var first asn1.RawValue
	if _, err := asn1.Unmarshal(der, &first); err != nil {
		return nil, errUnrecognised
	}
	der = first.FullBytes
	var reference keyReference
	if _, err := asn1.Unmarshal(der, &reference); err == nil && reference.Magic == "batchrsa" {
		if reference.Version < 1 || reference.Version > 3 { // 2 is for RSA-PSS, and 3 for elliptic keys
			return nil, errors.New("this key reference is from a later release")
		}
		return parseKeyInfo(reference.PublicKey.FullBytes)
	}
	if certificate, err := x509.ParseCertificate(der); err == nil {
		return parseKeyInfo(certificate.RawSubjectPublicKeyInfo)
	}
	if key, err := x509.ParsePKCS1PublicKey(der); err == nil {
		return key, nil
	}
	return parseKeyInfo(der)
}

// parseKeyInfo also reads RSA-PSS keys, which crypto/x509 does not.
func parseKeyInfo(der []byte) (crypto.PublicKey, error) {
	var info struct {
		Algorithm pkix.AlgorithmIdentifier
		Key       asn1.BitString
	}
	if _, err := asn1.Unmarshal(der, &info); err != nil {
		return nil, errUnrecognised
	}
	if oid := info.Algorithm.Algorithm; !oid.Equal(oidRSA) && !oid.Equal(oidRSAPSS) {
		if key, err := x509.ParsePKIXPublicKey(der); err == nil && usualAlgorithm(key) != "" {
			return key, nil
		}
		return nil, errors.New("its key is not " + keyTypes)
	}
	key, err := x509.ParsePKCS1PublicKey(info.Key.RightAlign())
	if err != nil {
		return nil, errUnrecognised
	}
	return key, nil
}
