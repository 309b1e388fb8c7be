"""One HTTP address. It is a secret, so nothing here quotes it or what its server says."""

import ssl
import time
from base64 import b64encode
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from email.utils import mktime_tz, parsedate_tz
from enum import Enum, auto
from functools import cached_property
from http.client import HTTPException, HTTPResponse, responses
from urllib import request
from urllib.error import URLError
from urllib.parse import unquote_to_bytes, urlsplit


class Fault(Enum):
    """What has to change for a failed request to succeed."""

    TIME = auto()
    MESSAGE = auto()
    SETTINGS = auto()


class RequestFailed(Exception):
    def __init__(self, cause: str, fault: Fault = Fault.TIME, retry_after: float = 0.0) -> None:
        super().__init__(cause)
        self.fault = fault
        self.retry_after = retry_after


class Endpoint:
    def __init__(self, url: str, headers: Mapping[str, str], timeout: float) -> None:
        parts = urlsplit(url.strip())
        login, _, host = parts.netloc.rpartition("@")
        self._url = parts._replace(netloc=host, fragment="")
        self._timeout = timeout
        self._headers = {"Content-Type": "application/json", "User-Agent": "streamod"}
        if login:
            pair = unquote_to_bytes(login if ":" in login else f"{login}:")
            self._headers["Authorization"] = f"Basic {b64encode(pair).decode()}"
        self._headers.update(headers)

    def post(self, body: bytes, path: str = "") -> None:
        with self.open(path, body) as response:
            if response.status >= 300:
                raise _failure(response)

    @contextmanager
    def open(self, path: str, body: bytes | None = None) -> Iterator[HTTPResponse]:
        """Any response, whatever its status. `path` is added to the URL's own."""
        url = self._url._replace(path=self._url.path.rstrip("/") + path) if path else self._url
        message = request.Request(url.geturl(), body, self._headers)
        try:
            with self._opener.open(message, timeout=self._timeout) as response:
                yield response
        except (OSError, HTTPException) as error:
            cause = error.reason if isinstance(error, URLError) else error
            raise RequestFailed(self._describe(cause)) from None

    @cached_property
    def _opener(self) -> request.OpenerDirector:
        # It follows no redirect. Most turn a POST into a GET, whose 200 would pass for a delivery.
        opener = request.OpenerDirector()
        for handler in (request.ProxyHandler, request.HTTPHandler, request.HTTPSHandler):
            opener.add_handler(handler())
        return opener

    def _describe(self, error: object) -> str:
        if isinstance(error, TimeoutError):
            return f"no answer in {self._timeout:g} s"
        if isinstance(error, ssl.SSLCertVerificationError):
            return "its certificate is not valid for it, or not trusted (see SSL_CERT_FILE)"
        if isinstance(error, ssl.SSLError):
            return f"TLS failed with {error.reason}"
        if isinstance(error, OSError) and error.strerror:
            return error.strerror
        return f"no valid HTTP answer ({type(error).__name__})"


def http_date(text: str | None) -> float | None:
    """A header's date in seconds since 1970."""
    try:
        parts = parsedate_tz(text or "")
        return mktime_tz(parts) if parts else None
    except (ValueError, OverflowError):
        return None


def _failure(response: HTTPResponse) -> RequestFailed:
    status = response.status
    cause = f"it answered {status} {responses.get(status, '')}".strip()
    if status >= 500 or status in (408, 409, 423, 425, 429):
        wait = response.getheader("Retry-After", "").strip()
        seconds = float(wait) if wait.isdecimal() else (http_date(wait) or 0) - time.time()
        return RequestFailed(cause, Fault.TIME, seconds)
    if status in (400, 413, 422):
        return RequestFailed(cause, Fault.MESSAGE)
    advice = "give the URL that it redirects to" if status < 400 else "check its URL and login"
    return RequestFailed(f"{cause}; {advice}", Fault.SETTINGS)
