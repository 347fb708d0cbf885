"""Opening the server's port."""

import errno
import os
import socket
from ipaddress import ip_address

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import option

_MAX_PORT = 65535
_BACKLOG = 2048


def listen(host: str, port: int) -> socket.socket:
    """Return a socket that listens at an address. Port 0 stands for any that is free."""
    if not isinstance(port, int) or not 0 <= port <= _MAX_PORT:
        raise SeqlensError(f"{option('port')} must be between 0 and {_MAX_PORT}, not {port!r}.")
    family, address = _resolve(host)
    try:
        listener = socket.create_server((address, port), family=family, backlog=_BACKLOG)
    except OSError as error:
        raise SeqlensError(_why_not(error, host, port)) from error
    # Connections inherit this. Without it, an answer's body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url_of(listener: socket.socket) -> str:
    address, port = listener.getsockname()[:2]
    if listener.family == socket.AF_INET6:
        address = f"[{address}]"
    return f"http://{address}:{port}"


def is_loopback(address: str) -> bool:
    """Return whether a text is an IP address that leads only to this machine."""
    try:
        return ip_address(address).is_loopback
    except ValueError:
        return False


def _resolve(host: str) -> tuple[socket.AddressFamily, str]:
    """Return one address of a host: that of IPv4 if it has both, since more clients try it."""
    try:
        found = socket.getaddrinfo(host.strip("[]"), None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError) as error:
        raise SeqlensError(_no_such_address(host)) from error
    family, *_, address = min(found, key=lambda entry: entry[0] != socket.AF_INET)
    return family, str(address[0])


def _why_not(error: OSError, host: str, port: int) -> str:
    another_port = f"Give another {option('port')}, or {option('port', 0)} for any that is free."
    if error.errno == errno.EADDRINUSE:
        return f"Port {port} is in use. {another_port}"
    if error.errno == errno.EACCES:
        return f"You may not listen on port {port}. {another_port}"
    if error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
        return _no_such_address(host)
    return f"Cannot listen on port {port} of {host}: {os.strerror(error.errno or 0)}. {another_port}"


def _no_such_address(host: str) -> str:
    return (
        f'"{host}" is no address of this machine. '
        f"Leave {option('host')} out for this machine alone, or give {option('host', '0.0.0.0')} for its networks."
    )
