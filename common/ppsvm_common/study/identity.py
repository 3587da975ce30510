"""A member's key, and the self-signed certificate that the others pin."""

import datetime
import stat
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from cryptography import x509
from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from ppsvm_common.errors import BadInput
from ppsvm_common.files import atomic_write, read_file
from ppsvm_common.system import require_linux

# Every certificate holds this host name. A connection trusts one pinned certificate only, so the pin, not
# the name, says who answered, and a party can move to another address without a new certificate.
TLS_NAME = "member.ppsvm.invalid"
KEY_FILE = "key.pem"

# A pin that may sign certificates would act as a CA, whatever its basic constraints say.
_SIGNING_ONLY = x509.KeyUsage(True, *[False] * 8)
_SIGNATURE = ec.ECDSA(hashes.SHA256())


@dataclass(frozen=True)
class Identity:
    """The private key. It never leaves the member's folder."""

    key: ec.EllipticCurvePrivateKey

    @classmethod
    def generate(cls) -> Self:
        require_linux()
        # gRPC's TLS does not accept Ed25519 certificates.
        return cls(ec.generate_private_key(ec.SECP256R1()))

    @classmethod
    def load(cls, path: Path) -> Self:
        require_linux()
        pem = read_file(path)
        if path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            cause = f"{path} is open to other users of this machine."
            remedy = 'Close it with chmod 600; if someone may have read it, also run "ppsvm study renew".'
            raise BadInput(cause, remedy, public="its key file is open to other users of its machine.")
        try:
            key = serialization.load_pem_private_key(pem, None)
        except (ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise BadInput(f"{path} is not a key that ppsvm made.")
        return cls(key)

    def pem(self) -> bytes:
        return self.key.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )

    def save(self, path: Path) -> None:
        with atomic_write(path, private=True) as file:
            file.write(self.pem())

    def certify(self, name: str, days: int = 730, now: datetime.datetime | None = None) -> str:
        """Make a certificate for this key, backdated by a day against clock skew."""
        now = now or datetime.datetime.now(datetime.UTC)
        subject = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, name)])
        certificate = (
            x509.CertificateBuilder(subject, subject, self.key.public_key(), x509.random_serial_number())
            .not_valid_before(now - datetime.timedelta(days=1))
            .not_valid_after(now + datetime.timedelta(days=days))
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(TLS_NAME)]), critical=False)
            .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
            .add_extension(_SIGNING_ONLY, critical=True)
            .sign(self.key, hashes.SHA256())
        )
        return certificate.public_bytes(serialization.Encoding.PEM).decode()

    def owns(self, pem: str) -> bool:
        return parse_certificate(pem).public_key() == self.key.public_key()

    def sign(self, message: bytes) -> bytes:
        return self.key.sign(message, _SIGNATURE)


def parse_certificate(pem: str | bytes) -> x509.Certificate:
    return x509.load_pem_x509_certificate(pem.encode() if isinstance(pem, str) else pem)


def check_pin(pem: str) -> str:
    """Accept only a certificate of the kind that `certify` makes, and return it in canonical form."""
    try:
        certificate = parse_certificate(pem)
        key = certificate.public_key()
        usages = [extension.value for extension in certificate.extensions if isinstance(extension.value, x509.KeyUsage)]
    except (ValueError, x509.InvalidVersion, x509.DuplicateExtension, UnsupportedAlgorithm):
        raise ValueError("this is not a PEM certificate") from None
    if not (isinstance(key, ec.EllipticCurvePublicKey) and isinstance(key.curve, ec.SECP256R1)):
        raise ValueError("the certificate's key must be ECDSA P-256")
    if usages != [_SIGNING_ONLY]:
        raise ValueError("the certificate's key usage must be digitalSignature alone, or it could act as a CA")
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def verify_signature(signer: str, pem: str, signature: bytes, message: bytes) -> None:
    key = parse_certificate(pem).public_key()
    assert isinstance(key, ec.EllipticCurvePublicKey)  # `check_pin` saw to that.
    try:
        key.verify(signature, message, _SIGNATURE)
    except InvalidSignature:
        cause = f"{signer}'s signature does not match this job: it got another job or another key."
        raise BadInput(cause, public=True) from None
