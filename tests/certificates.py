"""A certificate authority such as an operator might have, made with the openssl program."""

import subprocess


def openssl(*words, data=None):
    return subprocess.run(
        ["openssl", *map(str, words)], input=data, capture_output=True, check=True
    ).stdout


class Authority:
    NEW = ("req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes")

    def __init__(self, folder):
        self.certificate, self._key = folder / "own-ca.crt", folder / "own-ca.key"
        openssl(*self.NEW, "-subj", "/CN=Own CA", "-keyout", self._key, "-out", self.certificate)

    def issue(self, name, certificate, key):
        """Writes a certificate for 127.0.0.1, and its key, to the given paths."""
        signer = ("-CA", self.certificate, "-CAkey", self._key)
        uses = ("-addext", "subjectAltName=IP:127.0.0.1", "-addext", "basicConstraints=CA:FALSE")
        openssl(
            *self.NEW, *signer, *uses, "-subj", f"/CN={name}", "-keyout", key, "-out", certificate
        )
