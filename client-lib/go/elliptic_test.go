package batchrsa_test

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"math/big"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"batchrsa.invalid/batchrsa"
	"batchrsa.invalid/batchrsa/jwtmethod"
	"github.com/golang-jwt/jwt/v5"
)

func TestEveryTypeOfKeySignsCertificatesAndTokens(t *testing.T) {
	ctx, directory := context.Background(), t.TempDir()
	publics := map[string]crypto.PublicKey{"PS256": must(batchrsa.ReadPublicKey(public(".ref")))}
	for algorithm, private := range map[string]crypto.Signer{
		"ES256": must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader)),
		"ES384": must(ecdsa.GenerateKey(elliptic.P384(), rand.Reader)),
		"EdDSA": ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)),
	} {
		path := filepath.Join(directory, algorithm+".key")
		expect(t, os.WriteFile(path, []byte(pemText("PRIVATE KEY", must(x509.MarshalPKCS8PrivateKey(private)))), 0o600), nil)
		path = filepath.Join(t.TempDir(), "public")
		expect(t, os.WriteFile(path, must(x509.MarshalPKIXPublicKey(private.Public())), 0o600), nil)
		expect(t, os.WriteFile(path, must(exec.Command(program("batchrsa"), "keyref", path).Output()), 0o600), nil)
		publics[algorithm] = must(batchrsa.ReadAnyPublicKey(path))
	}
	d := newDaemon(t)
	d.start(t, "--keys", directory)
	client, _ := d.client(t, testTimeout)
	if rsa, all := len(must(client.Keys(ctx))), len(must(client.AllKeys(ctx))); rsa != 8 || all != 11 {
		t.Errorf("%d RSA keys among %d", rsa, all)
	}
	published := string(must(exec.Command(program("batchrsa"), "jwks", "--socket", d.socket).Output()))

	for algorithm, public := range publics {
		key := must(client.Key(public))
		template := &x509.Certificate{SerialNumber: big.NewInt(1)}
		made := must(x509.ParseCertificate(must(x509.CreateCertificate(rand.Reader, template, template, public, key))))
		expect(t, made.CheckSignature(made.SignatureAlgorithm, made.RawTBSCertificate, made.Signature), nil)

		verifier := func(*jwt.Token) (any, error) { return public, nil }
		family := must(client.Family(ctx, public))
		token := must(jwt.Parse(must(family.TokenWithHeaders(ctx, algorithm, jwt.MapClaims{}, map[string]any{"typ": "at+jwt"})), verifier))
		if token.Header["typ"] != "at+jwt" || !strings.Contains(published, token.Header["kid"].(string)) {
			t.Errorf("%s: header %v", algorithm, token.Header)
		}
		must(jwt.Parse(must(jwt.New(jwtmethod.Wrap(jwt.GetSigningMethod(algorithm))).SignedString(key)), verifier))

		_, err := key.SignJWS(ctx, "Ed25519", "text")
		expect(t, err, map[bool]error{false: batchrsa.ErrInvalid}[algorithm == "EdDSA"])

		other := map[bool]string{true: "ES384", false: "ES256"}[algorithm == "ES256"]
		_, err = family.Token(ctx, other, jwt.MapClaims{})
		expect(t, err, batchrsa.ErrInvalid)
		_, err = family.TokenWithHeaders(ctx, algorithm, jwt.MapClaims{}, map[string]any{"alg": "none"})
		expect(t, err, batchrsa.ErrInvalid)
	}
}
