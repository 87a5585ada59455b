package batchrsa

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"fmt"
	"io"
	"math"

	"batchrsa.invalid/batchrsa/internal/wire"
)

const (
	saltAsDigest = -1
	saltLongest  = -2
)

var hashes = map[crypto.Hash]wire.Hash{
	crypto.SHA1:       wire.Hash_HASH_SHA1,
	crypto.SHA224:     wire.Hash_HASH_SHA224,
	crypto.SHA256:     wire.Hash_HASH_SHA256,
	crypto.SHA384:     wire.Hash_HASH_SHA384,
	crypto.SHA512:     wire.Hash_HASH_SHA512,
	crypto.SHA512_224: wire.Hash_HASH_SHA512_224,
	crypto.SHA512_256: wire.Hash_HASH_SHA512_256,
	crypto.MD5SHA1:    wire.Hash_HASH_MD5_SHA1,
	crypto.SHA3_224:   wire.Hash_HASH_SHA3_224,
	crypto.SHA3_256:   wire.Hash_HASH_SHA3_256,
	crypto.SHA3_384:   wire.Hash_HASH_SHA3_384,
	crypto.SHA3_512:   wire.Hash_HASH_SHA3_512,
}

// A Key stands for a private key in the daemon. It takes the options of the standard library's
// private key of its type, except ed25519.Options.
type Key struct {
	client     *Client
	public     crypto.PublicKey
	id         [sha256.Size]byte
	thumbprint string
	pss        *PSSLimits
}

// PSSLimits are what an RSA-PSS key insists on. If Hash is 0, any hashes and salt will do.
type PSSLimits struct {
	Hash          crypto.Hash
	MGF1Hash      crypto.Hash
	MinSaltLength int
}

var (
	_ crypto.Signer    = (*Key)(nil)
	_ crypto.Decrypter = (*Key)(nil)
)

// Key names the private half of an *rsa.PublicKey, an *ecdsa.PublicKey on P-256 or P-384, an
// ed25519.PublicKey, or another Key's. It does not ask the daemon whether it has it.
func (c *Client) Key(public crypto.PublicKey) (*Key, error) {
	key, err := c.newKey(public)
	return key, c.wrapError("select key", nil, err)
}

func (c *Client) newKey(public crypto.PublicKey) (*Key, error) {
	if key, ok := public.(*Key); ok && key != nil {
		public = key.public
	}
	if usualAlgorithm(public) == "" {
		return nil, fmt.Errorf("%w: %T is not %s", ErrInvalid, public, keyTypes)
	}
	der, err := x509.MarshalPKIXPublicKey(public)
	if err != nil {
		return nil, fmt.Errorf("%w: %v", ErrInvalid, err)
	}
	return &Key{client: c, public: public, id: sha256.Sum256(der), thumbprint: thumbprint(public)}, nil
}

func (k *Key) wrapError(operation string, err error) error {
	return k.client.wrapError(operation, k.id[:], err)
}

const keyTypes = "an RSA, P-256, P-384 or Ed25519 public key"

// usualAlgorithm is that of its tokens, or "" for a key that the daemon cannot have.
func usualAlgorithm(public crypto.PublicKey) string {
	switch key := public.(type) {
	case *rsa.PublicKey:
		if key != nil && key.N != nil {
			return "RS256"
		}
	case *ecdsa.PublicKey:
		if key != nil && key.X != nil && key.Y != nil {
			return map[elliptic.Curve]string{elliptic.P256(): "ES256", elliptic.P384(): "ES384"}[key.Curve]
		}
	case ed25519.PublicKey:
		if len(key) == ed25519.PublicKeySize {
			return "EdDSA"
		}
	}
	return ""
}

// Public returns an *rsa.PublicKey, an *ecdsa.PublicKey or an ed25519.PublicKey.
func (k *Key) Public() crypto.PublicKey {
	return k.public
}

// PSS reports whether the daemon listed this as an RSA-PSS key, which makes PSS signatures and
// nothing else. Only the keys from Client.Keys and Client.Family know.
func (k *Key) PSS() (PSSLimits, bool) {
	if k.pss == nil {
		return PSSLimits{}, false
	}
	return *k.pss, true
}

// Sign is SignContext without a context. The daemon has its own source of randomness.
func (k *Key) Sign(_ io.Reader, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	return k.SignContext(context.Background(), digest, opts)
}

// SignContext signs a digest. RSA uses PSS if opts is an *rsa.PSSOptions, and otherwise PKCS #1
// v1.5. ECDSA gives DER. Ed25519 takes the message itself, of at most 16,000 bytes, and crypto.Hash(0).
func (k *Key) SignContext(ctx context.Context, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	signature, err := k.sign(ctx, digest, opts)
	return signature, k.wrapError("sign", err)
}

func (k *Key) sign(ctx context.Context, digest []byte, opts crypto.SignerOpts) ([]byte, error) {
	sign := &wire.Sign{KeyId: k.id[:]}
	var err error
	switch k.public.(type) {
	case *ecdsa.PublicKey:
		sign.Digest = digest
	case ed25519.PublicKey:
		sign.Message = digest
		// Other options may carry a context, which the daemon would leave out.
		if hash, ok := opts.(crypto.Hash); !ok || hash != 0 {
			err = fmt.Errorf("%w: Ed25519 takes only crypto.Hash(0) for options", ErrInvalid)
		}
	default:
		sign.Digest = digest
		err = setPadding(sign, opts)
	}
	if err != nil {
		return nil, err
	}
	return k.output(ctx, &wire.Request{Operation: &wire.Request_Sign{Sign: sign}})
}

func setPadding(sign *wire.Sign, opts crypto.SignerOpts) (err error) {
	if opts == nil {
		return fmt.Errorf("%w: opts is nil, expected a hash or *rsa.PSSOptions", ErrInvalid)
	}
	sign.Padding = wire.Padding_PADDING_PKCS1
	sign.Hash, err = wireHash(opts.HashFunc())
	if pss, ok := opts.(*rsa.PSSOptions); ok && err == nil {
		sign.Padding = wire.Padding_PADDING_PSS
		sign.SaltLength, err = wireSalt(pss.SaltLength)
	}
	return err
}

// Decrypt is DecryptContext without a context.
func (k *Key) Decrypt(_ io.Reader, ciphertext []byte, opts crypto.DecrypterOpts) ([]byte, error) {
	return k.DecryptContext(context.Background(), ciphertext, opts)
}

// DecryptContext decrypts with OAEP if opts is an *rsa.OAEPOptions, and with PKCS #1 v1.5 if it is
// nil or an *rsa.PKCS1v15DecryptOptions. Unlike in crypto/rsa, bad v1.5 padding is never an error:
// it gives a pseudo-random plaintext.
func (k *Key) DecryptContext(ctx context.Context, ciphertext []byte, opts crypto.DecrypterOpts) ([]byte, error) {
	plaintext, err := k.decrypt(ctx, ciphertext, opts)
	return plaintext, k.wrapError("decrypt", err)
}

func (k *Key) decrypt(ctx context.Context, ciphertext []byte, opts crypto.DecrypterOpts) ([]byte, error) {
	decrypt := &wire.Decrypt{KeyId: k.id[:], Padding: wire.Padding_PADDING_PKCS1, Ciphertext: ciphertext}
	sessionKeySize := 0
	switch opts := opts.(type) {
	case nil:
	case *rsa.PKCS1v15DecryptOptions:
		sessionKeySize = opts.SessionKeyLen
	case *rsa.OAEPOptions:
		if err := setOAEP(decrypt, opts); err != nil {
			return nil, err
		}
	default:
		return nil, fmt.Errorf("%w: opts has type %T, expected *rsa.OAEPOptions or *rsa.PKCS1v15DecryptOptions", ErrInvalid, opts)
	}
	plaintext, err := k.output(ctx, &wire.Request{Operation: &wire.Request_Decrypt{Decrypt: decrypt}})
	if err != nil || sessionKeySize <= 0 {
		return plaintext, err
	}
	return sessionKey(plaintext, sessionKeySize), nil
}

// sessionKey gives the plaintext if it has this size, and random bytes otherwise. The size is no
// secret: a rejection's is as likely to be any size as a real message's.
func sessionKey(plaintext []byte, size int) []byte {
	defer clear(plaintext)
	key := make([]byte, size)
	rand.Read(key) // never fails
	if len(plaintext) == size {
		copy(key, plaintext)
	}
	return key
}

func (k *Key) output(ctx context.Context, request *wire.Request) ([]byte, error) {
	if err := k.client.setBatchDelay(ctx, request); err != nil {
		return nil, err
	}
	response, err := k.client.exchange(ctx, request)
	if err != nil {
		return nil, err
	}
	result, ok := response.Result.(*wire.Response_Output)
	if !ok {
		return nil, fmt.Errorf("%w: no output", ErrProtocol)
	}
	return result.Output, nil
}

func setOAEP(decrypt *wire.Decrypt, opts *rsa.OAEPOptions) (err error) {
	decrypt.Padding, decrypt.Label = wire.Padding_PADDING_OAEP, opts.Label
	if decrypt.Hash, err = wireHash(opts.Hash); err == nil && opts.MGFHash != 0 {
		decrypt.Mgf1Hash, err = wireHash(opts.MGFHash)
	}
	return err
}

func wireHash(hash crypto.Hash) (wire.Hash, error) {
	if known, ok := hashes[hash]; ok {
		return known, nil
	}
	return 0, fmt.Errorf("%w: hash is %v, expected SHA-1, SHA-2, SHA-3 or MD5+SHA1", ErrInvalid, hash)
}

// cryptoHash returns 0 for a hash that it does not know.
func cryptoHash(hash wire.Hash) crypto.Hash {
	for known, number := range hashes {
		if number == hash {
			return known
		}
	}
	return 0
}

func wireSalt(length int) (int32, error) {
	switch {
	case length == rsa.PSSSaltLengthAuto:
		return saltLongest, nil
	case length == rsa.PSSSaltLengthEqualsHash:
		return saltAsDigest, nil
	case length < 0 || length > math.MaxInt32:
		return 0, fmt.Errorf("%w: salt length %d is out of range", ErrInvalid, length)
	}
	return int32(length), nil
}
