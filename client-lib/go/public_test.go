package batchrsa_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/pem"
	"math/big"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"batchrsa.invalid/batchrsa"
)

func readText(path string) string {
	return string(must(os.ReadFile(path)))
}

func pemText(label string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: label, Bytes: der}))
}

func readPublic(t *testing.T, content string) (*rsa.PublicKey, error) {
	path := filepath.Join(t.TempDir(), "public")
	expect(t, os.WriteFile(path, []byte(content), 0o600), nil)
	return batchrsa.ReadPublicKey(path)
}

func TestPublicFilesInEveryFormNameOneKey(t *testing.T) {
	certificate, reference := readText(public(".crt")), readText(public(".ref"))
	block, _ := pem.Decode([]byte(certificate))
	expected := must(x509.ParseCertificate(block.Bytes)).PublicKey.(*rsa.PublicKey)
	// Diffie-Hellman parameters are two numbers, just as a PKCS #1 public key is.
	parameters := pemText("DH PARAMETERS", x509.MarshalPKCS1PublicKey(&rsa.PublicKey{N: expected.N, E: 5}))

	for name, content := range map[string]string{
		"a certificate":       certificate,
		"DER":                 string(block.Bytes),
		"trusted":             pemText("TRUSTED CERTIFICATE", append(block.Bytes, 0x30, 0)),
		"a reference":         reference,
		"saved on Windows":    "\ufeff" + strings.ReplaceAll(reference, "\n", "\r\n"),
		"a public key":        pemText("PUBLIC KEY", must(x509.MarshalPKIXPublicKey(expected))),
		"PKCS #1":             pemText("RSA PUBLIC KEY", x509.MarshalPKCS1PublicKey(expected)),
		"after a private key": readText(keys+"/private/e65539.key") + certificate,
		"after parameters":    parameters + certificate,
	} {
		if got, err := readPublic(t, content); err != nil || !got.Equal(expected) {
			t.Errorf("%s: another key, or an error: %v", name, err)
		}
	}
}

func TestABadPublicFileGetsItsCause(t *testing.T) {
	certificate := readText(public(".crt"))
	other := ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize))
	template := &x509.Certificate{SerialNumber: big.NewInt(1)}
	leaf := must(x509.CreateCertificate(rand.Reader, template, template, other.Public(), other))

	for cause, content := range map[string]string{
		"not a certificate": "",
		"damaged":           certificate[:300],
		"private key":       readText(keys + "/private/e65537.key"),
		"UTF-8":             "\xff\xfe-\x00",
		"not RSA":           pemText("CERTIFICATE", leaf) + certificate,
	} {
		if _, err := readPublic(t, content); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, expected %q", err, cause)
		}
	}
}
