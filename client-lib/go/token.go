package batchrsa

import (
	"context"
	"crypto"
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	_ "crypto/sha512" // for RS384 and above
	"encoding/asn1"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"math/big"
	"slices"
)

var base64url = base64.RawURLEncoding.EncodeToString

var algorithms = map[string]crypto.SignerOpts{
	"RS256":   crypto.SHA256,
	"RS384":   crypto.SHA384,
	"RS512":   crypto.SHA512,
	"PS256":   &rsa.PSSOptions{Hash: crypto.SHA256, SaltLength: rsa.PSSSaltLengthEqualsHash},
	"PS384":   &rsa.PSSOptions{Hash: crypto.SHA384, SaltLength: rsa.PSSSaltLengthEqualsHash},
	"PS512":   &rsa.PSSOptions{Hash: crypto.SHA512, SaltLength: rsa.PSSSaltLengthEqualsHash},
	"ES256":   crypto.SHA256,
	"ES384":   crypto.SHA384,
	"EdDSA":   crypto.Hash(0),
	"Ed25519": crypto.Hash(0),
}

// tokenAlgorithms maps a key's default algorithm to all algorithms of its key type.
var tokenAlgorithms = map[string][]string{
	"RS256": {"RS256", "RS384", "RS512", "PS256", "PS384", "PS512"},
	"ES256": {"ES256"},
	"ES384": {"ES384"},
	"EdDSA": {"EdDSA", "Ed25519"},
}

func padded(number *big.Int, key *ecdsa.PublicKey) []byte {
	return number.FillBytes(make([]byte, key.Params().BitSize/8))
}

func thumbprint(public crypto.PublicKey) string {
	var members map[string]string
	switch key := public.(type) {
	case *rsa.PublicKey:
		exponent := big.NewInt(int64(key.E))
		members = map[string]string{"kty": "RSA", "e": base64url(exponent.Bytes()), "n": base64url(key.N.Bytes())}
	case *ecdsa.PublicKey:
		point, _ := key.Bytes() // 4, x and y; newKey has validated the point
		middle := len(point)/2 + 1
		x, y := base64url(point[1:middle]), base64url(point[middle:])
		members = map[string]string{"kty": "EC", "crv": key.Params().Name, "x": x, "y": y}
	case ed25519.PublicKey:
		members = map[string]string{"kty": "OKP", "crv": "Ed25519", "x": base64url(key)}
	}
	text, _ := json.Marshal(members) // it sorts them, and cannot fail on strings
	digest := sha256.Sum256(text)
	return base64url(digest[:])
}

// Thumbprint is the key's RFC 7638 id.
func (k *Key) Thumbprint() string {
	return k.thumbprint
}

// KID is the "kid" for a token's header, as in the output of `batchrsa jwks`.
func (k *Key) KID(algorithm string) string {
	if algorithm == "PS256" {
		return k.thumbprint + ".PS256"
	}
	return k.thumbprint
}

// SignJWS signs a token's header and payload, and gives the signature in the form that tokens have.
func (k *Key) SignJWS(ctx context.Context, algorithm, text string) ([]byte, error) {
	signature, err := k.signJWS(ctx, algorithm, text)
	return signature, k.wrapError("sign token", err)
}

func (k *Key) signJWS(ctx context.Context, algorithm, text string) ([]byte, error) {
	if allowed := tokenAlgorithms[usualAlgorithm(k.public)]; !slices.Contains(allowed, algorithm) {
		return nil, fmt.Errorf("%w: algorithm is %q, expected one of %v", ErrInvalid, algorithm, allowed)
	}
	opts := algorithms[algorithm]
	input := []byte(text)
	if opts.HashFunc() != 0 {
		hash := opts.HashFunc().New()
		hash.Write(input)
		input = hash.Sum(nil)
	}
	signature, err := k.sign(ctx, input, opts)
	if key, ok := k.public.(*ecdsa.PublicKey); ok && err == nil {
		return flatten(signature, key)
	}
	return signature, err
}

func flatten(der []byte, key *ecdsa.PublicKey) ([]byte, error) {
	var pair struct{ R, S *big.Int }
	order := key.Params().N
	if _, err := asn1.Unmarshal(der, &pair); err != nil || pair.R.CmpAbs(order) >= 0 || pair.S.CmpAbs(order) >= 0 {
		return nil, fmt.Errorf("%w: invalid ECDSA signature", ErrProtocol)
	}
	return append(padded(pair.R, key), padded(pair.S, key)...), nil
}

// Token makes a JWT with the family's next key. encoding/json must encode claims as a JSON object.
// The algorithm is RS256, RS384, RS512, PS256, PS384, PS512, ES256, ES384, EdDSA or Ed25519.
func (f *Family) Token(ctx context.Context, algorithm string, claims any) (string, error) {
	return f.TokenWithHeaders(ctx, algorithm, claims, nil)
}

// TokenWithHeaders adds to the token's header, or replaces its "typ" or "kid".
func (f *Family) TokenWithHeaders(ctx context.Context, algorithm string, claims any, headers map[string]any) (string, error) {
	key := f.Next()
	token, err := key.signToken(ctx, algorithm, claims, headers)
	return token, key.wrapError("sign token", err)
}

func (k *Key) signToken(ctx context.Context, algorithm string, claims any, headers map[string]any) (string, error) {
	if given, ok := headers["alg"]; ok && given != algorithm {
		return "", fmt.Errorf("%w: header alg is %v, expected %s", ErrInvalid, given, algorithm)
	}
	fields := map[string]any{"alg": algorithm, "kid": k.KID(algorithm), "typ": "JWT"}
	maps.Copy(fields, headers)
	header, err := json.Marshal(fields)
	if err != nil {
		return "", fmt.Errorf("%w: headers: %w", ErrInvalid, err)
	}
	payload, err := json.Marshal(claims)
	if err != nil {
		return "", fmt.Errorf("%w: claims: %w", ErrInvalid, err)
	}
	if payload[0] != '{' { // Marshal returns valid JSON without leading white space
		return "", fmt.Errorf("%w: claims of type %T do not encode as a JSON object", ErrInvalid, claims)
	}
	text := base64url(header) + "." + base64url(payload)
	signature, err := k.signJWS(ctx, algorithm, text)
	if err != nil {
		return "", err
	}
	return text + "." + base64url(signature), nil
}
