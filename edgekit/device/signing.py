"""The owner's Ed25519 key, and a bundle's signature, which covers every byte before it."""

import os
import re
from collections.abc import Collection
from pathlib import Path

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from edgekit.device import DeviceError
from edgekit.device.archive import FORMAT, SIGNATURE_DIGITS, Manifest, read_manifest, read_seal, sha256_of


def default_key_path() -> Path:
    # Writing a card takes sudo, and the key is that of whoever called it.
    home = Path(f"~{os.environ.get('SUDO_USER', '') if os.geteuid() == 0 else ''}").expanduser()
    return Path(os.environ.get("XDG_CONFIG_HOME") or home / ".config") / "edgekit" / "owner.key"


def make_key(path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    pem = Ed25519PrivateKey.generate().private_bytes(
        serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    )
    # Never over an existing key: devices that trust it could not be updated again.
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(pem)
        file.flush()
        os.fsync(file.fileno())


def load_key(path: Path) -> Ed25519PrivateKey:
    try:
        with path.open("rb") as file:
            key = serialization.load_pem_private_key(file.read(1 << 16), None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, Ed25519PrivateKey):
        raise DeviceError(f"{path}: not an Ed25519 key in PEM form without a password; restore your backup")
    return key


def public_key(key: Ed25519PrivateKey) -> str:
    return key.public_key().public_bytes_raw().hex()


def own_keys() -> list[str]:
    """The owner's public key, if one has been made on this computer."""
    return [public_key(load_key(path))] if (path := default_key_path()).exists() else []


def blank_seal(key: Ed25519PrivateKey) -> bytes:
    """The archive's comment, with room for the signature."""
    return f"edgekit-bundle {FORMAT} {public_key(key)} {'0' * SIGNATURE_DIGITS}".encode()


def sign(path: Path, key: Ed25519PrivateKey) -> None:
    signature = key.sign(_message(path))
    with path.open("r+b") as file:
        file.seek(-SIGNATURE_DIGITS, os.SEEK_END)
        file.write(signature.hex().encode())


def verify(path: Path, trusted: Collection[str] | None) -> Manifest:
    """Nothing of the archive is parsed until the signature holds. With None, any key may have signed."""
    seal = read_seal(path)
    try:
        signer = Ed25519PublicKey.from_public_bytes(bytes.fromhex(seal.key))
        signer.verify(bytes.fromhex(seal.signature), _message(path))
    except InvalidSignature:
        raise DeviceError(f"{path}: the signature does not hold; it was changed or damaged") from None
    if trusted is not None and seal.key not in trusted:
        raise UntrustedError(f"{path}: signed with a key that is not trusted here, {seal.key}")
    return read_manifest(path)


def read_trusted_keys(path: Path) -> set[str]:
    """One key in hex on each line, and comments after #."""
    text = path.read_text("utf-8-sig", errors="replace").lower()
    return set(re.findall(r"^\s*([0-9a-f]{64})\b", text, re.MULTILINE))


class UntrustedError(DeviceError):
    """A bundle is whole, but another's."""


def _message(path: Path) -> bytes:
    with path.open("rb") as file:
        return b"edgekit bundle " + sha256_of(file, path.stat().st_size - SIGNATURE_DIGITS).encode()
