"""Verifies tokens with Python libraries. test_verifiers.py describes the input and the output."""

import sys

import jwt

for line in sys.stdin:
    algorithm, token, key_set = line.split()
    try:
        key = jwt.PyJWKSet.from_json(key_set)[jwt.get_unverified_header(token)["kid"]]
        print("PyJWT", jwt.decode(token, key, algorithms=[algorithm])["sub"], sep="\t")
    except (jwt.PyJWTError, KeyError) as error:
        print("PyJWT", f"error: {error!r}", sep="\t")
