// Tokenbench makes RS256 tokens for a while, through the daemon or with crypto/rsa, and prints how
// many it made and the CPU time that it took. It then verifies the last token of each goroutine.
package main

import (
	"context"
	"crypto"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"flag"
	"fmt"
	"log"
	"os"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"batchrsa.invalid/batchrsa"
)

type claims struct {
	Issuer  string `json:"iss"`
	Subject string `json:"sub"`
	Expires int64  `json:"exp"`
}

type signer struct {
	token func(claims) (string, error)
	keys  []crypto.PublicKey
}

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

func daemonSigner(path string) signer {
	ctx := context.Background()
	family := must(batchrsa.New(batchrsa.Options{}).Family(ctx, must(batchrsa.ReadPublicKey(path))))
	made := signer{token: func(c claims) (string, error) { return family.Token(ctx, "RS256", c) }}
	for _, key := range family.Keys() {
		made.keys = append(made.keys, key.Public())
	}
	return made
}

func localSigner(path string) signer {
	block, _ := pem.Decode(must(os.ReadFile(path)))
	if block == nil {
		log.Fatalf("%s: not PEM", path)
	}
	key := must(x509.ParsePKCS8PrivateKey(block.Bytes)).(*rsa.PrivateKey)
	encode := base64.RawURLEncoding.EncodeToString
	header := encode([]byte(`{"alg":"RS256","typ":"JWT"}`))
	token := func(c claims) (string, error) {
		text := header + "." + encode(must(json.Marshal(c)))
		digest := sha256.Sum256([]byte(text))
		signature, err := rsa.SignPKCS1v15(nil, key, crypto.SHA256, digest[:])
		return text + "." + encode(signature), err
	}
	return signer{token, []crypto.PublicKey{key.Public()}}
}

func (s signer) verify(token string) {
	dot := strings.LastIndexByte(token, '.')
	digest := sha256.Sum256([]byte(token[:dot]))
	signature := must(base64.RawURLEncoding.DecodeString(token[dot+1:]))
	for _, key := range s.keys {
		if rsa.VerifyPKCS1v15(key.(*rsa.PublicKey), crypto.SHA256, digest[:], signature) == nil {
			return
		}
	}
	log.Fatal("a token does not verify")
}

func cpuSeconds() float64 {
	var usage syscall.Rusage
	if err := syscall.Getrusage(syscall.RUSAGE_SELF, &usage); err != nil {
		log.Fatal(err)
	}
	return float64(usage.Utime.Nano()+usage.Stime.Nano()) / 1e9
}

// load returns the count of tokens, and each goroutine's last.
func load(s signer, goroutines int, end time.Time) (int64, []string) {
	var count atomic.Int64
	var group sync.WaitGroup
	last := make([]string, goroutines)
	for i := range last {
		group.Go(func() {
			for last[i] == "" || time.Now().Before(end) {
				subject := fmt.Sprint("user-", count.Add(1))
				last[i] = must(s.token(claims{"https://issuer.example", subject, end.Unix() + 600}))
			}
		})
	}
	group.Wait()
	return count.Load(), last
}

func main() {
	public := flag.String("public", "", "sign in the daemon, with the family of this certificate")
	private := flag.String("private", "", "sign with crypto/rsa and this PKCS #8 key")
	goroutines := flag.Int("goroutines", 1, "callers")
	duration := flag.Duration("duration", time.Second, "how long")
	flag.Parse()

	var s signer
	if *private != "" {
		s = localSigner(*private)
	} else {
		s = daemonSigner(*public)
	}
	before := cpuSeconds()
	count, last := load(s, *goroutines, time.Now().Add(*duration))
	spent := cpuSeconds() - before
	for _, token := range last {
		s.verify(token)
	}
	fmt.Printf(`{"tokens": %d, "cpu_seconds": %f, "go": %q}`+"\n", count, spent, runtime.Version())
}
