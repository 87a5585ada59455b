module batchrsa.invalid/batchrsa

go 1.27

require (
	github.com/golang-jwt/jwt/v5 v5.5.0
	google.golang.org/protobuf v1.36.12
)

tool google.golang.org/protobuf/cmd/protoc-gen-go
