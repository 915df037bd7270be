"""The `tracer` command with the certificate store and the proxy settings of Windows or macOS.

Both are in system.json. As on those systems, truststore lets OpenSSL accept any certificate, and
has it judged only after the handshake.
"""

import json
import ssl
import urllib.request
from contextlib import contextmanager
from fnmatch import fnmatch
from functools import partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import wassima
from mitmproxy.certs import Cert
from OpenSSL import crypto

import tracer.network
from tracer.__main__ import main

SYSTEM = json.loads(Path("system.json").read_text())
ROOTS = [ssl.PEM_cert_to_DER_cert(root) for root in SYSTEM["roots"]]
FOR_MAIL = [ssl.PEM_cert_to_DER_cert(root) for root in SYSTEM["for_mail"]]


@contextmanager
def accepting_all(context):
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    yield
    context.verify_mode, context.check_hostname = ssl.CERT_REQUIRED, True


def verify(context, chain, server_hostname):
    load = partial(crypto.load_certificate, crypto.FILETYPE_ASN1)
    (leaf, *others), store = map(load, chain), crypto.X509Store()
    for root in [*ROOTS, *context.get_ca_certs(True)]:
        store.add_cert(load(root))
    try:
        crypto.X509StoreContext(store, leaf, others).verify_certificate()
    except crypto.X509StoreContextError:
        raise ssl.SSLCertVerificationError("The system does not trust it.") from None
    # Windows still goes by a common name.
    fields = Cert(leaf.to_cryptography())
    names = [*(str(name.value) for name in fields.altnames), fields.cn or ""]
    if not any(fnmatch(server_hostname, name) for name in names):
        raise ssl.SSLCertVerificationError("It is for another host.")


def bypasses(host):
    settings = {"exclude_simple": False, "exceptions": SYSTEM["exceptions"]}
    return urllib.request._proxy_bypass_macosx_sysconf(host, settings)


tracer.network.sys = SimpleNamespace(platform=SYSTEM["platform"])
api = import_module("truststore._api")
api._configure_context, api._verify_peercerts_impl = accepting_all, verify
if SYSTEM["platform"] == "win32":
    urllib.request.getproxies_registry = lambda: SYSTEM["proxies"]
    urllib.request.proxy_bypass_registry = bypasses
    ssl.enum_certificates = lambda store: [
        *((root, "x509_asn", True) for root in ROOTS),
        *((root, "x509_asn", {"1.3.6.1.5.5.7.3.4"}) for root in FOR_MAIL),
    ]
else:
    urllib.request.getproxies_macosx_sysconf = lambda: SYSTEM["proxies"]
    urllib.request.proxy_bypass_macosx_sysconf = bypasses
    wassima.root_der_certificates = lambda: ROOTS
main()
