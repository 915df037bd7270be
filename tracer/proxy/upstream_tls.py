"""mitmproxy's connections to upstreams trust what Tracer's other connections do.

mitmproxy speaks TLS with pyOpenSSL, and truststore can verify only a connection of Python's `ssl`.
A hook may give mitmproxy the connection to use, so it gets one of those in pyOpenSSL's shape.
"""

import ssl
from contextlib import suppress
from functools import cached_property

from cryptography import x509
from mitmproxy import ctx, tls
from OpenSSL import SSL, crypto

from tracer.network import new_context


class UpstreamTls:
    """This addon comes after any that chooses what to offer by ALPN, and before mitmproxy's own."""

    @cached_property
    def _context(self) -> ssl.SSLContext:
        context = new_context()
        context.hostname_checks_common_name = False
        return context

    def tls_start_server(self, data: tls.TlsData) -> None:
        client, server = data.context.client, data.conn
        if data.ssl_conn or data.is_dtls:
            return
        server.sni = server.sni or client.sni or server.address[0]  # type: ignore[attr-defined]
        usual = [name for name in client.alpn_offers if ctx.options.http2 or name != b"h2"]
        server.alpn_offers = server.alpn_offers or usual
        # A connection copies these as it is made.
        self._context.set_alpn_protocols([n.decode() for n in server.alpn_offers if n.isascii()])
        data.ssl_conn = _Connection(self._context, server.sni)  # type: ignore[assignment]


class _Unverified(SSL.Error):
    def __repr__(self) -> str:
        """Return the words that mitmproxy puts after "OpenSSL" in the flow's error."""
        return f"certificate verify failed: {self}"


class _Connection:
    """This class has the methods of `OpenSSL.SSL.Connection` that mitmproxy calls.

    mitmproxy sends nothing of a request until `do_handshake` has returned.
    """

    def __init__(self, context: ssl.SSLContext, host: str) -> None:
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, server_hostname=host)
        self._is_for_the_system = type(context) is not ssl.SSLContext
        self._shutdown = 0

    def bio_write(self, data: bytes) -> None:
        self._incoming.write(data)

    def bio_read(self, size: int) -> bytes:
        if not self._outgoing.pending:
            raise SSL.WantReadError
        return self._outgoing.read(size)

    def do_handshake(self) -> None:
        try:
            self._tls.do_handshake()
        except ssl.SSLCertVerificationError as error:
            raise _Unverified(getattr(error, "verify_message", error)) from None
        except ssl.SSLError as error:
            raise _translated(error) from None
        except OSError as error:  # The system's verifier has itself failed.
            raise _Unverified(error) from None
        # Windows would take the common name of such a certificate for its host.
        if self._is_for_the_system and not _names_a_host(self._certificate):
            raise _Unverified("the certificate has no host among its alternative names")

    def recv(self, size: int) -> bytes:
        try:
            data = self._tls.read(size)
        except ssl.SSLError as error:
            raise _translated(error) from None
        if not data:
            self._shutdown = SSL.RECEIVED_SHUTDOWN
            raise SSL.ZeroReturnError
        return data

    def sendall(self, data: bytes) -> None:
        rest = memoryview(data)
        try:
            while rest:
                rest = rest[self._tls.write(rest) :]
        except ssl.SSLError as error:
            raise SSL.SysCallError(*error.args) from None

    def get_shutdown(self) -> int:
        return self._shutdown

    @property
    def _certificate(self) -> crypto.X509:
        return crypto.load_certificate(crypto.FILETYPE_ASN1, self._tls.getpeercert(True) or b"")

    def get_peer_cert_chain(self) -> list[crypto.X509]:
        return [self._certificate]

    def get_alpn_proto_negotiated(self) -> bytes:
        return (self._tls.selected_alpn_protocol() or "").encode()

    def get_cipher_name(self) -> str | None:
        return cipher[0] if (cipher := self._tls.cipher()) else None

    def get_protocol_version_name(self) -> str | None:
        return self._tls.version()


def _translated(error: ssl.SSLError) -> SSL.Error:
    """Return pyOpenSSL's form of an error, from which mitmproxy explains the usual ones."""
    if isinstance(error, ssl.SSLWantReadError):
        return SSL.WantReadError()
    reason = getattr(error, "reason", None) or str(error)
    return SSL.Error([("SSL routines", "", reason.lower().replace("_", " "))])


def _names_a_host(certificate: crypto.X509) -> bool:
    """Say whether a certificate has a host among its alternative names."""
    with suppress(ValueError, x509.ExtensionNotFound):
        extensions = certificate.to_cryptography().extensions
        names = extensions.get_extension_for_class(x509.SubjectAlternativeName).value
        return any(isinstance(name, x509.DNSName | x509.IPAddress) for name in names)
    return False
