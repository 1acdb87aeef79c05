"""A small blocking client of the management API, on one kept-alive connection.

    api.put("queues", vhost, "orders", durable=True)    # segments are quoted; keywords are the body
    api.get("queues", vhost, columns="name")            # keywords are the query; returns the JSON
    api.request("PUT", path("queues", vhost, "orders"), b"{").status

`get`, `put`, `post` and `delete` raise Failed unless the status is 2xx; `request` never does.
"""

import base64
import http.client
import json
import select
import socket
import ssl
from dataclasses import dataclass
from email.message import Message
from pathlib import Path
from typing import Any, Mapping, Optional, Union
from urllib.parse import quote, urlencode, urlsplit

from .waiting import PATIENCE_S

Segment = Union[str, bytes]


def path(*segments: Segment, **query: Any) -> str:
    """`path("queues", "/", page=1)` is /api/queues/%2F?page=1."""
    words = {key: str(value).lower() if isinstance(value, bool) else value
             for key, value in query.items()}
    return ("/api/" + "/".join(quote(segment, safe="") for segment in segments)
            + (f"?{urlencode(words, quote_via=quote)}" if words else ""))


@dataclass(frozen=True)
class Reply:
    status: int
    headers: Message
    body: bytes

    @property
    def json(self) -> Any:
        return json.loads(self.body.decode())

    @property
    def reason(self) -> str:
        """What an error's body gives as its cause."""
        return str(self.json["reason"])


class Failed(AssertionError):
    """The status was not 2xx."""

    def __init__(self, request: str, reply: Reply) -> None:
        super().__init__(f"{request} gave {reply.status}: {reply.body[:500]!r}")
        self.reply = reply


class _UnixConnection(http.client.HTTPConnection):
    def __init__(self, socket_path: Path) -> None:
        super().__init__("localhost")
        self._socket_path = socket_path

    def connect(self) -> None:
        self.sock = socket.socket(socket.AF_UNIX)
        self.sock.settimeout(PATIENCE_S)
        self.sock.connect(str(self._socket_path))


class Api:
    """Talks to a management URL, or to a control socket if given a Path. No user, no login."""

    def __init__(
        self,
        url: Union[str, Path],
        user: Optional[str] = "guest",
        password: str = "guest",
        tls: Optional[ssl.SSLContext] = None,
        source_address: Optional[str] = None,
        timeout_s: float = PATIENCE_S,
    ) -> None:
        self.url, self.user, self.password = url, user, password
        self._prefix = ""
        self._connection: http.client.HTTPConnection
        if isinstance(url, Path):
            self.user = None
            self._connection = _UnixConnection(url)
            return
        parts = urlsplit(url)
        self._prefix = parts.path.rstrip("/")
        source = (source_address, 0) if source_address else None
        if parts.scheme == "https":
            self._connection = http.client.HTTPSConnection(
                parts.netloc, timeout=timeout_s, source_address=source, context=tls)
        else:
            self._connection = http.client.HTTPConnection(
                parts.netloc, timeout=timeout_s, source_address=source)

    def __enter__(self) -> "Api":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    @property
    def authorization(self) -> str:
        return "Basic " + base64.b64encode(f"{self.user}:{self.password}".encode()).decode()

    def request(
        self,
        method: str,
        target: str,
        body: Any = None,
        headers: Optional[Mapping[str, str]] = None,
    ) -> Reply:
        """Sends bytes as they are, and any other body but None as JSON."""
        all_headers = {}
        if self.user is not None:
            all_headers["Authorization"] = self.authorization
        if body is not None:
            all_headers["Content-Type"] = "application/json"
            if not isinstance(body, bytes):
                body = json.dumps(body).encode()
        self._forget_closed_connection()
        self._connection.request(method, self._prefix + target, body,
                                 {**all_headers, **(headers or {})})
        response = self._connection.getresponse()
        return Reply(response.status, response.headers, response.read())

    def head(self, method: str, target: str, body_bytes: int = 0) -> bytes:
        """A request's head, for a test that writes to a socket itself."""
        return (f"{method} {target} HTTP/1.1\r\nHost: test\r\nContent-Length: {body_bytes}\r\n"
                f"Authorization: {self.authorization}\r\n\r\n").encode()

    def status(self, method: str, *segments: Segment, **body: Any) -> int:
        """The status alone. PUT and POST always send an object."""
        return self.request(method, path(*segments),
                            body if method in ("PUT", "POST") else None).status

    def get(self, *segments: Segment, **query: Any) -> Any:
        return self._succeed("GET", path(*segments, **query)).json

    def put(self, *segments: Segment, body: Any = None, **members: Any) -> Reply:
        return self._succeed("PUT", path(*segments), members if body is None else body)

    def post(self, *segments: Segment, body: Any = None, **members: Any) -> Reply:
        return self._succeed("POST", path(*segments), members if body is None else body)

    def delete(self, *segments: Segment, **query: Any) -> Reply:
        return self._succeed("DELETE", path(*segments, **query))

    def _succeed(self, method: str, target: str, body: Any = None) -> Reply:
        reply = self.request(method, target, body)
        if not 200 <= reply.status < 300:
            raise Failed(f"{method} {target}", reply)
        return reply

    def _forget_closed_connection(self) -> None:
        """Between requests, a readable socket is one that the broker has closed."""
        sock = self._connection.sock
        if sock is not None:
            poller = select.poll()
            poller.register(sock, select.POLLIN)
            if poller.poll(0):
                self._connection.close()


@dataclass(frozen=True)
class User:
    name: str
    password: str
    api: Api


class Session:
    """Logs in as a browser does."""

    def __init__(self, api: Api, user: str = "guest", password: str = "guest") -> None:
        reply = api.post("session", username=user, password=password)
        self.token = str(reply.json["token"])
        self.set_cookie = str(reply.headers["Set-Cookie"])
        self.cookie = self.set_cookie.partition(";")[0]

    @property
    def headers(self) -> dict[str, str]:
        return {"X-Warren-Session": self.token, "Cookie": self.cookie}

    def log_out(self, api: Api) -> Reply:
        return api.request("DELETE", path("session"), headers=self.headers)

    def whoami(self, api: Api) -> Reply:
        return api.request("GET", path("whoami"), headers=self.headers)
