"""Certificates for tests, made with the openssl command in a scratch directory."""

import itertools
import ssl
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Optional

SERVER_NAMES = "DNS:localhost,IP:127.0.0.1"


def openssl(*arguments: object) -> None:
    subprocess.run(["openssl", *map(str, arguments)], check=True, stdin=subprocess.DEVNULL,
                   capture_output=True)


@dataclass(frozen=True)
class Identity:
    """certfile holds the certificate, and then any intermediate ones."""

    certfile: Path
    keyfile: Path

    def encrypted(self, password: str) -> "Identity":
        keyfile = self.keyfile.with_suffix(".encrypted")
        openssl("pkey", "-in", self.keyfile, "-out", keyfile, "-aes256",
                "-passout", f"pass:{password}")
        return Identity(self.certfile, keyfile)


class Authority:
    """A root, or with a parent an intermediate authority."""

    _numbers = itertools.count(1)

    def __init__(self, directory: Path, parent: Optional["Authority"] = None) -> None:
        self.directory = directory
        self.is_root = parent is None
        self.identity = self._make(f"/CN=authority {next(self._numbers)}", parent,
                                   "basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign")
        self.certfile = self.identity.certfile

    def issue(self, subject: str = "/CN=localhost", names: str = SERVER_NAMES) -> Identity:
        return self._make(subject, self, "basicConstraints=CA:FALSE", f"subjectAltName={names}")

    def client_context(
        self, identity: Optional[Identity] = None, version: Optional[ssl.TLSVersion] = None
    ) -> ssl.SSLContext:
        """For a client that trusts this authority alone."""
        context = ssl.create_default_context(cafile=self.certfile)
        if identity:
            context.load_cert_chain(identity.certfile, identity.keyfile)
        if version:
            context.minimum_version = context.maximum_version = version
        return context

    def _make(self, subject: str, issuer: Optional["Authority"], *extensions: str) -> Identity:
        stem = self.directory / str(next(self._numbers))
        made = Identity(stem.with_suffix(".pem"), stem.with_suffix(".key"))
        signing = ["-CA", issuer.certfile, "-CAkey", issuer.identity.keyfile] if issuer else []
        openssl("req", "-x509", "-config", "/dev/null", "-days", 2, "-utf8", "-subj", subject,
                "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc",
                "-out", made.certfile, "-keyout", made.keyfile, *signing,
                *(f"-addext={extension}" for extension in extensions))
        if issuer and not issuer.is_root:
            made.certfile.write_text(made.certfile.read_text() + issuer.certfile.read_text())
        return made
