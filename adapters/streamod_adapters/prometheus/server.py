"""The HTTP side: /metrics and the probes."""

import socket
import sys
import threading
from collections.abc import Callable, Mapping
from socketserver import ThreadingTCPServer
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler

from streamod.errors import StreamodError

# What is wrong, or None.
Probe = Callable[[], str | None]


class Server(ThreadingTCPServer):
    allow_reuse_address = sys.platform != "win32"  # there it would share a port that is in use
    daemon_threads = True
    request_queue_size = 64

    def __init__(
        self, host: str, port: int, registry: CollectorRegistry, probes: Mapping[str, Probe]
    ) -> None:
        self.registry = registry
        self.probes = probes
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        shown = f"[{host}]" if ":" in host else host
        try:
            super().__init__((host, port), _Handler)
        except (OSError, TypeError) as error:  # TypeError is for a name that cannot be encoded
            cause = getattr(error, "strerror", error)
            raise StreamodError(
                f"cannot serve metrics on {shown}:{port}: {cause}. Give --metrics another address"
            ) from None
        self.url = f"http://{shown}:{self.server_address[1]}"
        threading.Thread(target=self.serve_forever, args=(0.1,), daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # a client that left is not news
            super().handle_error(request, client_address)


class _Handler(MetricsHandler):
    server: Server
    timeout = 10

    def do_GET(self) -> None:
        path = self.path.partition("?")[0]
        if path == "/metrics":
            self.registry = self.server.registry
            super().do_GET()
        elif probe := self.server.probes.get(path):
            trouble = probe()
            self._answer(503 if trouble else 200, trouble or "ok")
        else:
            self._answer(404, "try /metrics, " + ", ".join(self.server.probes))

    def _answer(self, status: int, text: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain; charset=utf-8")
        self.end_headers()
        self.wfile.write(f"{text}\n".encode())
