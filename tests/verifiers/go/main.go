// Verifies tokens with Go libraries. test_verifiers.py describes the input and the output.
package main

import (
	"encoding/json"
	"fmt"
	"io"
	"log"
	"os"
	"strings"

	"github.com/MicahParks/keyfunc/v3"
	"github.com/go-jose/go-jose/v4"
	josejwt "github.com/go-jose/go-jose/v4/jwt"
	"github.com/golang-jwt/jwt/v5"
	"github.com/lestrrat-go/jwx/v4/jwk"
	jwxjwt "github.com/lestrrat-go/jwx/v4/jwt"
	tinkjwt "github.com/tink-crypto/tink-go/v2/jwt"
)

func verifyWithTink(_, token string, keySet []byte) (string, error) {
	handle, err := tinkjwt.JWKSetToPublicKeysetHandle(keySet)
	if err != nil {
		return "", err
	}
	verifier, err := tinkjwt.NewVerifier(handle)
	if err != nil {
		return "", err
	}
	validator, err := tinkjwt.NewValidator(&tinkjwt.ValidatorOpts{ExpectedTypeHeader: new("JWT")})
	if err != nil {
		return "", err
	}
	verified, err := verifier.VerifyAndDecode(token, validator)
	if err != nil {
		return "", err
	}
	return verified.Subject()
}

func verifyWithJWX(_, token string, keySet []byte) (string, error) {
	keys, err := jwk.Parse(keySet)
	if err != nil {
		return "", err
	}
	verified, err := jwxjwt.Parse([]byte(token), jwxjwt.WithKeySet(keys))
	if err != nil {
		return "", err
	}
	subject, _ := verified.Subject()
	return subject, nil
}

func verifyWithGolangJWT(algorithm, token string, keySet []byte) (string, error) {
	keys, err := keyfunc.NewJWKSetJSON(keySet)
	if err != nil {
		return "", err
	}
	verified, err := jwt.Parse(token, keys.Keyfunc, jwt.WithValidMethods([]string{algorithm}))
	if err != nil {
		return "", err
	}
	return verified.Claims.GetSubject()
}

func verifyWithGoJOSE(algorithm, token string, keySet []byte) (string, error) {
	var keys jose.JSONWebKeySet
	if err := json.Unmarshal(keySet, &keys); err != nil {
		return "", err
	}
	parsed, err := josejwt.ParseSigned(token, []jose.SignatureAlgorithm{jose.SignatureAlgorithm(algorithm)})
	if err != nil {
		return "", err
	}
	var claims josejwt.Claims
	err = parsed.Claims(keys, &claims)
	return claims.Subject, err
}

var verifiers = map[string]func(algorithm, token string, keySet []byte) (string, error){
	"tink-go":    verifyWithTink,
	"jwx":        verifyWithJWX,
	"golang-jwt": verifyWithGolangJWT,
	"go-jose":    verifyWithGoJOSE,
}

func main() {
	input, err := io.ReadAll(os.Stdin)
	if err != nil {
		log.Fatal(err)
	}
	for line := range strings.Lines(string(input)) {
		fields := strings.Fields(line)
		for name, verify := range verifiers {
			if subject, err := verify(fields[0], fields[1], []byte(fields[2])); err != nil {
				fmt.Printf("%s\terror: %q\n", name, err)
			} else {
				fmt.Printf("%s\t%s\n", name, subject)
			}
		}
	}
}
