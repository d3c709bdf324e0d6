"""The fleet's certificate authority. Its key stays on the ground."""

import datetime
import secrets
from pathlib import Path
from typing import NamedTuple, Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from uav_runtime.common.errors import UserError
from uav_runtime.system import tls
from uav_runtime.system.storage import write_atomically

# A Pi without a clock battery may boot in 1970, so certificates hold at any date.
VALID_FROM = datetime.datetime(1969, 1, 1, tzinfo=datetime.UTC)
VALID_TO = datetime.datetime(9999, 12, 31, 23, 59, 59, tzinfo=datetime.UTC)
AUTHORITY_KEY_FILE = "fleet.key"
PEM = serialization.Encoding.PEM


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _draft(subject: x509.Name, issuer: x509.Name, key: ec.EllipticCurvePrivateKey) -> x509.CertificateBuilder:
    signs = subject == issuer
    usage = x509.KeyUsage(not signs, False, False, False, False, signs, signs, False, False)
    return (
        x509.CertificateBuilder(issuer, subject, key.public_key(), x509.random_serial_number())
        .not_valid_before(VALID_FROM)
        .not_valid_after(VALID_TO)
        .add_extension(x509.BasicConstraints(ca=signs, path_length=0 if signs else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _write_key(path: Path, key: ec.EllipticCurvePrivateKey) -> None:
    pem = key.private_bytes(PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    write_atomically(path, pem, 0o600)


class Authority(NamedTuple):
    key: ec.EllipticCurvePrivateKey
    certificate: x509.Certificate

    @classmethod
    def create(cls, folder: Path) -> Self:
        key = ec.generate_private_key(ec.SECP256R1())
        name = _name(f"fleet {secrets.token_hex(4)}")
        certificate = _draft(name, name, key).sign(key, hashes.SHA256())
        folder.mkdir(0o700, parents=True)
        _write_key(folder / AUTHORITY_KEY_FILE, key)
        write_atomically(folder / tls.AUTHORITY_FILE, certificate.public_bytes(PEM))
        return cls(key, certificate)

    @classmethod
    def load(cls, folder: Path) -> Self:
        try:
            key = serialization.load_pem_private_key((folder / AUTHORITY_KEY_FILE).read_bytes(), None)
            certificate = x509.load_pem_x509_certificate((folder / tls.AUTHORITY_FILE).read_bytes())
        except (OSError, ValueError) as error:
            cause = error.strerror if isinstance(error, OSError) else "its files are damaged"
            raise UserError(
                f"cannot use the fleet's authority in {folder}: {cause}. Give the folder that init wrote"
            ) from error
        assert isinstance(key, ec.EllipticCurvePrivateKey)
        return cls(key, certificate)

    def issue(self, name: str, role: str, folder: Path) -> None:
        """Write a member's credentials. Only a drone may dial, and only the edge passes for the edge."""
        key = ec.generate_private_key(ec.SECP256R1())
        uses = [ExtendedKeyUsageOID.SERVER_AUTH] + [ExtendedKeyUsageOID.CLIENT_AUTH] * (role == tls.DRONE_ROLE)
        certificate = (
            _draft(_name(name), self.certificate.subject, key)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(role)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage(uses), critical=False)
            .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(self.key.public_key()), critical=False)
            .sign(self.key, hashes.SHA256())
        )
        folder.mkdir(0o700, parents=True)
        _write_key(folder / tls.KEY_FILE, key)
        write_atomically(folder / tls.CERTIFICATE_FILE, certificate.public_bytes(PEM))
        write_atomically(folder / tls.AUTHORITY_FILE, self.certificate.public_bytes(PEM))
