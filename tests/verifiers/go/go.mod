module batchrsa.invalid/verifiers

go 1.27

require (
	github.com/MicahParks/keyfunc/v3 v3.9.2
	github.com/go-jose/go-jose/v4 v4.1.9
	github.com/golang-jwt/jwt/v5 v5.5.0
	github.com/lestrrat-go/jwx/v4 v4.10.0
	github.com/tink-crypto/tink-go/v2 v2.9.0
)

require (
	github.com/MicahParks/jwkset v0.11.4 // indirect
	github.com/lestrrat-go/dsig v1.5.1 // indirect
	github.com/lestrrat-go/option/v3 v3.0.0-alpha1 // indirect
	golang.org/x/crypto v0.53.0 // indirect
	golang.org/x/sys v0.46.0 // indirect
	golang.org/x/time v0.15.0 // indirect
	google.golang.org/protobuf v1.36.11 // indirect
)
