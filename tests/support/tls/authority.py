"""A small certificate authority with an OCSP responder, for the nginx tests."""

import base64
import datetime
import http.server
import itertools
import threading
import urllib.parse
from dataclasses import dataclass
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509 import ocsp

PEM = serialization.Encoding.PEM
DAY = datetime.timedelta(days=1)


def now():
    return datetime.datetime.now(datetime.UTC)


@dataclass(frozen=True)
class Issued:
    """`crt` holds the certificate and its chain; `ref` is its reference, or its real key."""

    crt: Path
    ref: Path
    certificate: x509.Certificate


class Authority:
    """A root, or with `parent` an intermediate. `crt` is its own certificate's file."""

    def __init__(self, folder, name="root", parent=None, responder=None):
        self.folder = folder
        self.name = name
        self.responder = responder
        self.key = ec.generate_private_key(ec.SECP256R1())
        self.subject = x509.Name.from_rfc4514_string(f"CN={name}")
        self.certificate = (parent or self).sign(
            self.subject, self.key.public_key(), x509.BasicConstraints(ca=True, path_length=None)
        )
        self.chain = self.certificate.public_bytes(PEM) + parent.chain if parent else b""
        self.crt = folder / f"{name}.crt"
        self.crt.write_bytes(self.certificate.public_bytes(PEM))
        self._numbers = itertools.count()

    def sign(self, subject, public_key, *extensions):
        builder = x509.CertificateBuilder(
            self.subject, subject, public_key, x509.random_serial_number()
        )
        builder = builder.not_valid_before(now() - DAY).not_valid_after(now() + DAY)
        for extension in extensions:
            builder = builder.add_extension(extension, isinstance(extension, x509.BasicConstraints))
        return builder.sign(self.key, hashes.SHA256())

    def issue(self, public_key, ref, name="localhost"):
        extensions = [x509.SubjectAlternativeName([x509.DNSName(name)])]
        if self.responder:
            method = x509.AuthorityInformationAccessOID.OCSP
            access = x509.AccessDescription(
                method, x509.UniformResourceIdentifier(self.responder.url)
            )
            extensions.append(x509.AuthorityInformationAccess([access]))
        subject = x509.Name.from_rfc4514_string(f"CN={name}")
        certificate = self.sign(subject, public_key, *extensions)
        if self.responder:
            self.responder.issued[certificate.serial_number] = (certificate, self)
        crt = self.folder / f"{self.name}-{next(self._numbers)}.crt"
        crt.write_bytes(certificate.public_bytes(PEM) + self.chain)
        return Issued(crt, ref, certificate)

    def issue_member(self, member, name="localhost"):
        """For a member of a family from `batchrsa keygen`."""
        request = x509.load_pem_x509_csr(member.csr.read_bytes())
        return self.issue(request.public_key(), member.ref, name)

    def issue_ecdsa(self, name="localhost", key=None):
        """For a new P-256 key, or for the private key given, of any type."""
        key = key or ec.generate_private_key(ec.SECP256R1())
        path = self.folder / f"{self.name}-{next(self._numbers)}.key"
        path.write_bytes(
            key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
        )
        return self.issue(key.public_key(), path, name)


class Responder(http.server.HTTPServer):
    """Says that each certificate of its authorities is good, unless its serial is in `revoked`."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), ResponderHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.issued = {}
        self.revoked = set()

    def answer(self, serial):
        certificate, authority = self.issued[serial]
        revoked = serial in self.revoked
        builder = ocsp.OCSPResponseBuilder().add_response(
            cert=certificate,
            issuer=authority.certificate,
            algorithm=hashes.SHA1(),
            cert_status=ocsp.OCSPCertStatus.REVOKED if revoked else ocsp.OCSPCertStatus.GOOD,
            this_update=now() - DAY,
            next_update=now() + DAY,
            revocation_time=now() - DAY if revoked else None,
            revocation_reason=None,
        )
        builder = builder.responder_id(ocsp.OCSPResponderEncoding.HASH, authority.certificate)
        return builder.sign(authority.key, hashes.SHA256()).public_bytes(serialization.Encoding.DER)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,)).start()
        return self

    def __exit__(self, *exception):
        self.shutdown()
        self.server_close()


class ResponderHandler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        request = ocsp.load_der_ocsp_request(base64.b64decode(urllib.parse.unquote(self.path[1:])))
        body = self.server.answer(request.serial_number)
        self.send_response(200)
        self.send_header("Content-Type", "application/ocsp-response")
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass
