"""Keeping other web sites out. A page that the user has open in a browser can send requests to any local port."""

from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from seqlens.serving.listening import is_loopback
from seqlens.serving.refusals import refusal

_FOREIGN_HOST = "This server answers only to local names. Use localhost or 127.0.0.1, in the Host header too."
_CROSS_SITE = "This server takes no requests from the pages of other sites. Call it from a program or its own page."


class Guard:
    """Middleware that refuses a foreign Host header, and posts from the pages of other sites.

    Args:
        app: What answers the other requests.
        local_name: The name that the server was told to listen on, if that is on loopback. With None, every Host
            is answered, since the names that lead to this machine are not known.
    """

    def __init__(self, app: ASGIApp, local_name: str | None) -> None:
        self._app = app
        self._local_name = local_name

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        answer = self._app
        if scope["type"] == "http":
            headers = Headers(scope=scope)
            if not all(map(self._answers_to, headers.getlist("host"))):
                answer = refusal(403, _FOREIGN_HOST)
            elif scope["method"] not in ("GET", "HEAD") and _is_cross_site(headers):
                answer = refusal(403, _CROSS_SITE)
        await answer(scope, receive, send)

    def _answers_to(self, host: str) -> bool:
        """A site can point its own name at 127.0.0.1 (DNS rebinding), but its requests still carry that name."""
        if self._local_name is None:
            return True
        try:
            address = urlsplit(f"//{host}")
            _ = address.port  # any port will do, as a tunnel changes it, but it must be a number
        except ValueError:
            return False
        if address.netloc != host or address.username is not None:
            return False
        name = address.hostname or ""
        return name in ("localhost", self._local_name.lower()) or is_loopback(name)


def _is_cross_site(headers: Headers) -> bool:
    """Return whether a browser says that another site's page sent the request. Other programs send neither header."""
    site = headers.get("sec-fetch-site")
    if site is not None:  # this stays true behind a proxy that rewrites the Host
        return site not in ("same-origin", "none")
    origin = headers.get("origin")
    return origin is not None and origin.partition("://")[2] != headers.get("host")
