// Command crypto11 lists the key pairs of the token "batchrsa" with crypto11, signs with each, and
// prints each key's type once its signature verifies. Its argument is the module's path.
package main

import (
	"crypto"
	"crypto/ecdsa"
	"crypto/rand"
	"crypto/rsa"
	"crypto/sha256"
	"fmt"
	"log"
	"os"

	"github.com/ThalesGroup/crypto11"
)

func verifySignature(publicKey crypto.PublicKey, digest, signature []byte) bool {
	switch key := publicKey.(type) {
	case *rsa.PublicKey:
		return rsa.VerifyPKCS1v15(key, crypto.SHA256, digest, signature) == nil
	case *ecdsa.PublicKey:
		return ecdsa.VerifyASN1(key, digest, signature)
	}
	return false
}

func main() {
	token, err := crypto11.Configure(&crypto11.Config{Path: os.Args[1], TokenLabel: "batchrsa", Pin: "any"})
	if err != nil {
		log.Fatal(err)
	}
	defer token.Close()
	signers, err := token.FindAllKeyPairs()
	if err != nil {
		log.Fatal(err)
	}
	digest := sha256.Sum256([]byte("message"))
	for _, signer := range signers {
		signature, err := signer.Sign(rand.Reader, digest[:], crypto.SHA256)
		if err != nil {
			log.Fatal(err)
		}
		if !verifySignature(signer.Public(), digest[:], signature) {
			log.Fatalf("invalid signature for %T", signer.Public())
		}
		fmt.Printf("%T\n", signer.Public())
	}
}
