package batchrsa_test

import (
	"bytes"
	"context"
	"crypto"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/sha512"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"

	"batchrsa.invalid/batchrsa"
)

func TestPSSSaltLengths(t *testing.T) {
	_, family := startFamily(t)
	digest := sha512.Sum384([]byte("message"))
	for asked, made := range map[int]int{rsa.PSSSaltLengthAuto: 206, rsa.PSSSaltLengthEqualsHash: 48, 7: 7} {
		key := family.Next()
		signature := must(key.Sign(nil, digest[:], &rsa.PSSOptions{Hash: crypto.SHA384, SaltLength: asked}))
		exact := &rsa.PSSOptions{SaltLength: made}
		expect(t, rsa.VerifyPSS(key.Public().(*rsa.PublicKey), crypto.SHA384, digest[:], signature, exact), nil)
	}
}

func TestDecryption(t *testing.T) {
	_, family := startFamily(t)
	key := family.Next()
	numbers := key.Public().(*rsa.PublicKey)
	for _, secret := range [][]byte{[]byte("secret"), {}} {
		oaep := must(rsa.EncryptOAEP(sha256.New(), rand.Reader, numbers, secret, []byte("label")))
		got := must(key.Decrypt(nil, oaep, &rsa.OAEPOptions{Hash: crypto.SHA256, Label: []byte("label")}))
		if !bytes.Equal(got, secret) {
			t.Errorf("OAEP gave %q", got)
		}
		_, err := key.Decrypt(nil, oaep, &rsa.OAEPOptions{Hash: crypto.SHA256})
		expect(t, err, rsa.ErrDecryption)

		pkcs1 := must(rsa.EncryptPKCS1v15(rand.Reader, numbers, secret))
		if got := must(key.Decrypt(nil, pkcs1, nil)); !bytes.Equal(got, secret) {
			t.Errorf("PKCS #1 v1.5 gave %q", got)
		}
		if got := must(key.Decrypt(nil, pkcs1, &rsa.PKCS1v15DecryptOptions{SessionKeyLen: 16})); len(got) != 16 {
			t.Errorf("a session key has %d bytes", len(got))
		}
	}
}

func TestBadRequestsFailAlone(t *testing.T) {
	d, _ := startFamily(t)
	client, key := d.client(t, testTimeout)
	stranger := &rsa.PublicKey{N: key.Public().(*rsa.PublicKey).N, E: 3}
	expect(t, signAndVerify(context.Background(), must(client.Key(stranger)), ""), batchrsa.ErrKeyNotLoaded)
	_, err := client.Family(context.Background(), stranger)
	expect(t, err, batchrsa.ErrKeyNotLoaded)
	for _, size := range []int{5, 20000} {
		_, err = key.Sign(nil, make([]byte, size), crypto.SHA256)
		expect(t, err, batchrsa.ErrInvalid)
	}
	_, err = key.Sign(nil, make([]byte, 16), crypto.MD5)
	expect(t, err, batchrsa.ErrInvalid)
	if count := len(must(client.Keys(context.Background()))); count != 8 {
		t.Errorf("%d keys", count)
	}
}

func openssl(arguments ...string) []byte {
	return must(exec.Command("openssl", arguments...).Output())
}

func TestSHA3SignaturesEqualOpenSSLs(t *testing.T) {
	_, family := startFamily(t)
	for name, hash := range map[string]crypto.Hash{
		"-sha3-224": crypto.SHA3_224, "-sha3-256": crypto.SHA3_256, "-sha3-384": crypto.SHA3_384, "-sha3-512": crypto.SHA3_512,
	} {
		ours := must(family.Keys()[0].Sign(nil, openssl("dgst", name, "-binary", os.DevNull), hash))
		if !bytes.Equal(ours, openssl("dgst", name, "-sign", keys+"/private/e65537.key", os.DevNull)) {
			t.Errorf("%s differs", name)
		}
	}
}

func TestARestrictedRSAPSSKey(t *testing.T) {
	ctx, path := context.Background(), t.TempDir()+"/pss"
	openssl("genpkey", "-algorithm", "RSA-PSS", "-out", path+".key", "-pkeyopt", "rsa_pss_keygen_md:sha384",
		"-pkeyopt", "rsa_pss_keygen_mgf1_md:sha384", "-pkeyopt", "rsa_pss_keygen_saltlen:48")
	openssl("req", "-x509", "-key", path+".key", "-subj", "/CN=pss", "-out", path+".crt")
	d := newDaemon(t)
	d.start(t, "--keys", path+".key")
	client, _ := d.client(t, testTimeout)
	for _, content := range [][]byte{
		must(os.ReadFile(path + ".crt")),
		openssl("pkey", "-in", path+".key", "-pubout"),
		must(exec.Command(program("batchrsa"), "keyref", path+".crt").Output()),
	} {
		member := must(readPublic(t, string(content)))
		family := must(client.Family(ctx, must(client.Key(member))))
		expected := batchrsa.PSSLimits{Hash: crypto.SHA384, MGF1Hash: crypto.SHA384, MinSaltLength: 48}
		if limits, ok := family.Next().PSS(); !ok || limits != expected {
			t.Errorf("the limits are %v", limits)
		}
		_, err := jwt.Parse(must(family.Token(ctx, "PS384", jwt.MapClaims{})), func(*jwt.Token) (any, error) { return member, nil })
		expect(t, err, nil)
		for algorithm, field := range map[string]string{"RS384": "padding", "PS256": "hash"} {
			_, err = family.Token(ctx, algorithm, jwt.MapClaims{})
			expect(t, err, batchrsa.ErrInvalid)
			if !strings.Contains(err.Error(), field) {
				t.Errorf("%v does not name %s", err, field)
			}
		}
	}
}

func keySet(t *testing.T, d *daemon) map[string]*rsa.PublicKey {
	var set struct{ Keys []struct{ Kid, N, E string } }
	expect(t, json.Unmarshal(must(exec.Command(program("batchrsa"), "jwks", "--socket", d.socket).Output()), &set), nil)
	number := func(text string) *big.Int {
		return new(big.Int).SetBytes(must(base64.RawURLEncoding.DecodeString(text)))
	}
	byID := map[string]*rsa.PublicKey{}
	for _, key := range set.Keys {
		byID[key.Kid] = &rsa.PublicKey{N: number(key.N), E: int(number(key.E).Int64())}
	}
	return byID
}

func TestGolangJWTVerifiesTokensFromEveryMember(t *testing.T) {
	d, family := startFamily(t)
	for _, algorithm := range []string{"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"} {
		unused := keySet(t, d)
		for range family.Keys() {
			text := must(family.Token(context.Background(), algorithm, map[string]string{"sub": "someone"}))
			token, err := jwt.Parse(text, func(token *jwt.Token) (any, error) {
				id := token.Header["kid"].(string)
				defer delete(unused, id)
				if unused[id] == nil {
					return nil, fmt.Errorf("key %s is unknown or out of turn", id)
				}
				return unused[id], nil
			}, jwt.WithValidMethods([]string{algorithm}))
			expect(t, err, nil)
			if subject := must(token.Claims.GetSubject()); subject != "someone" {
				t.Errorf("the subject is %q", subject)
			}
		}
	}
}

func handshake(server, client *tls.Config) error {
	near, far := net.Pipe()
	defer near.Close()
	go func() {
		defer far.Close()
		tls.Server(far, server).Handshake()
	}()
	return tls.Client(near, client).Handshake()
}

func TestGosTLSServer(t *testing.T) {
	_, family := startFamily(t)
	block, _ := pem.Decode(must(os.ReadFile(public(".crt"))))
	roots := x509.NewCertPool()
	roots.AddCert(must(x509.ParseCertificate(block.Bytes)))
	certificates := []tls.Certificate{{Certificate: [][]byte{block.Bytes}, PrivateKey: family.Keys()[0]}}

	for _, kind := range [][2]uint16{
		{tls.VersionTLS13, tls.TLS_AES_128_GCM_SHA256},
		{tls.VersionTLS12, tls.TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256},
		{tls.VersionTLS12, tls.TLS_RSA_WITH_AES_128_GCM_SHA256},
		{tls.VersionTLS10, tls.TLS_ECDHE_RSA_WITH_AES_128_CBC_SHA},
	} {
		config := &tls.Config{
			MinVersion: kind[0], MaxVersion: kind[0], CipherSuites: kind[1:], SessionTicketsDisabled: true,
			Certificates: certificates, RootCAs: roots, ServerName: "localhost",
		}
		if err := handshake(config, config.Clone()); err != nil {
			t.Errorf("version %#x, %s: %v", kind[0], tls.CipherSuiteName(kind[1]), err)
		}
	}
}
