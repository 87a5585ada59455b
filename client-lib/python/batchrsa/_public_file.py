"""Finds the public key in a certificate, public key or key reference."""

import codecs
import contextlib
from typing import ClassVar

from asn1crypto import core, keys, pem, x509  # type: ignore[import-untyped]
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import load_der_public_key

_VERSIONS = (1, 2, 3)  # of a reference: to an RSA key, an RSA-PSS key, and an elliptic one
_UNRECOGNISED = (
    "not a certificate, public key or key reference (in DER, or PEM as ASCII or UTF-8),"
    " or a damaged one"
)


class _Reference(core.Sequence):  # type: ignore[misc]
    _fields: ClassVar = [
        ("magic", core.UTF8String),
        ("version", core.Integer),
        ("public_key", keys.PublicKeyInfo),
    ]


def _first_public_der(content: bytes) -> bytes:
    """Never a second certificate: that one is the issuer's."""
    if not pem.detect(content):
        return content
    cause = _UNRECOGNISED
    with contextlib.suppress(ValueError):
        for label, _, der in pem.unarmor(content.removeprefix(codecs.BOM_UTF8), multiple=True):
            if label.endswith("PRIVATE KEY"):
                cause = "this is a private key; give its certificate, public key or key reference"
            elif not label.endswith("PARAMETERS"):
                return bytes(der)
    raise ValueError(cause)


def _in_reference(der: bytes) -> keys.PublicKeyInfo:
    reference = _Reference.load(der)
    if reference["magic"].native != "batchrsa" or reference["version"].native not in _VERSIONS:
        raise ValueError(_UNRECOGNISED)
    return reference["public_key"]


def _in_certificate(der: bytes) -> keys.PublicKeyInfo:
    """A TRUSTED CERTIFICATE has its trust settings after the certificate, which load() ignores."""
    return x509.Certificate.load(der).public_key


def _in_pkcs1(der: bytes) -> keys.PublicKeyInfo:
    numbers = keys.RSAPublicKey.load(der)
    if len(numbers) != 2:  # a private key starts with two integers as well
        raise ValueError(_UNRECOGNISED)
    return keys.PublicKeyInfo.wrap(numbers, "rsa")


def parse_public_file(content: bytes) -> object:
    """One of cryptography's public keys, or None for a type that it lacks. Raises ValueError."""
    der = _first_public_der(content)
    for find in _in_reference, _in_certificate, keys.PublicKeyInfo.load, _in_pkcs1:
        try:
            return load_der_public_key(find(der).dump())
        except UnsupportedAlgorithm:
            return None
        except ValueError, TypeError, KeyError:
            continue
    raise ValueError(_UNRECOGNISED)
