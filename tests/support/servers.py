"""Servers on the loopback address: S3, plain HTTP, and a slow, faulty network in front of them."""

import http.client
import json
import logging
import os
import re
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from io import BytesIO
from urllib.parse import unquote, urlsplit

KEY = "a-test-key"


def s3_environment(port, folder):
    """Points s3fs at a port, and keeps it from any account of the machine's."""
    return {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
        "AWS_ACCESS_KEY_ID": KEY,
        "AWS_SECRET_ACCESS_KEY": KEY,
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": str(folder / "no-config"),
        "AWS_SHARED_CREDENTIALS_FILE": str(folder / "no-credentials"),
        "no_proxy": "127.0.0.1",
    }


@contextmanager
def s3_server(folder):
    """MinIO if it is on the path, or else moto. Gives the port."""
    if not shutil.which("minio"):
        from moto.server import ThreadedMotoServer

        logging.getLogger("werkzeug").setLevel(logging.ERROR)
        server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
        server.start()
        try:
            yield server.get_host_and_port()[1]
        finally:
            server.stop()
        return
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    settings = {"ROOT_USER": KEY, "ROOT_PASSWORD": KEY, "BROWSER": "off", "UPDATE": "off"}
    environment = os.environ | {f"MINIO_{name}": value for name, value in settings.items()}
    command = ["minio", "server", "--quiet", "--address", f"127.0.0.1:{port}", folder / "minio"]
    command += ["--certs-dir", folder / "certificates"]
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL) as process:
        try:
            while not _is_ready(port):
                assert process.poll() is None, "minio did not start"
                time.sleep(0.05)
            yield port
        finally:
            process.kill()


def _is_ready(port):
    with suppress(OSError):
        connection = http.client.HTTPConnection("127.0.0.1", port)
        connection.request("GET", "/minio/health/cluster")
        return connection.getresponse().status == 200


def s3_client(port):
    import s3fs

    options = {"key": KEY, "secret": KEY, "endpoint_url": f"http://127.0.0.1:{port}"}
    return s3fs.S3FileSystem(**options, skip_instance_cache=True, use_listings_cache=False)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        network = self.server
        time.sleep(network.delay)
        with network.lock:
            network.requests.append((self.command, self.path))
            fault = next(network.faults, None)
        if isinstance(fault, int | tuple):
            status, headers = fault if isinstance(fault, tuple) else (fault, {})
            return self.reply(status, {"Content-Length": 0, **headers}, BytesIO())
        if isinstance(fault, threading.Event):
            fault.wait()
        if fault == "hang up" or network.stopped:
            self.close_connection = True
            return None
        if fault == "whole":
            del self.headers["Range"]
        status, headers, body = network.answer(self)
        if fault == "flip" and (whole := bytearray(body.read())):
            whole[len(whole) // 2 :: 61] = bytes(b ^ 1 for b in whole[len(whole) // 2 :: 61])
            body = BytesIO(whole)
        if fault == "cut":
            self.close_connection, whole = True, body.read()
            body = BytesIO(whole[: len(whole) // 2])
        return self.reply(status, headers, body)

    do_HEAD = do_GET

    def reply(self, status, headers, body):
        self.send_response_only(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        while part := body.read(1 << 18):
            with self.server.lock:
                self.server.sent += len(part)
            self.wfile.write(part)

    def handle(self):
        with suppress(ConnectionError):
            super().handle()


class _Network(ThreadingHTTPServer):
    """
    Attributes:
        delay: seconds, added to each request.
        faults: an iterator with one for each request: None, a status, a status and headers, an
            Event to wait for, "hang up"; or for the body "cut", "flip" (bits) or "whole" (file).
        sent: the bytes of all the bodies.
    """

    request_queue_size = 256
    block_on_close = False

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.lock, self.stopped = threading.Lock(), False
        self.delay, self.faults, self.requests, self.sent = 0, iter(()), [], 0
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def stop(self):
        self.stopped = True
        self.shutdown()
        self.server_close()

    def __exit__(self, *exception):
        self.stop()


class Proxy(_Network):
    """Passes reads on to another port."""

    def __init__(self, port):
        self.port = port
        super().__init__()

    def answer(self, request):
        if not hasattr(request, "upstream"):
            request.upstream = http.client.HTTPConnection("127.0.0.1", self.port)
        request.upstream.request(request.command, request.path, headers=request.headers)
        reply = request.upstream.getresponse()
        headers = {k: v for k, v in reply.getheaders() if k.lower() != "connection"}
        if headers.pop("Transfer-Encoding", None):
            body = reply.read()
            return reply.status, headers | {"Content-Length": len(body)}, BytesIO(body)
        return reply.status, headers, reply


class Website(_Network):
    """Serves a folder, with an ETag and a date that never change.

    A `plain` one has no ranges, like `python -m http.server`. With a `token`, it wants that.
    """

    def __init__(self, folder):
        self.folder, self.plain, self.token = folder, False, None
        super().__init__()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def answer(self, request):
        if self.token and request.headers.get("Authorization") != f"Bearer {self.token}":
            return 401, {"Content-Length": 0}, BytesIO()
        path = self.folder / unquote(urlsplit(request.path).path).lstrip("/")
        if not path.exists():
            return 404, {"Content-Length": 0}, BytesIO()
        status, headers = 200, {"ETag": '"1"', "Last-Modified": request.date_time_string(0)}
        if path.is_dir():
            links = ("./", "../", *(each.name + "/" * each.is_dir() for each in path.iterdir()))
            body = "".join(f'<a href="{link}">' for link in links).encode()
            headers["Content-Type"] = "text/html"
        else:
            body = path.read_bytes()
        asked = re.fullmatch(r"bytes=(\d+)-(\d+)", request.headers.get("Range", ""))
        if asked and not self.plain:
            first, last = int(asked[1]), min(int(asked[2]), len(body) - 1)
            if first > last:
                return 416, {"Content-Length": 0}, BytesIO()
            headers["Content-Range"] = f"bytes {first}-{last}/{len(body)}"
            status, body = 206, body[first : last + 1]
        headers["Content-Length"] = len(body)
        return status, headers, BytesIO(b"" if request.command == "HEAD" else body)


class Hub(Website):
    """Serves a folder as Hugging Face's hub would serve the dataset me/set."""

    def answer(self, request):
        if "/resolve/main/" in request.path:
            request.path = request.path.partition("/resolve/main")[2]
            return super().answer(request)
        listing = [
            {"type": "file", "path": path.name, "size": path.stat().st_size, "oid": "0" * 40}
            for path in self.folder.iterdir()
        ]
        body = json.dumps(listing if "/tree/" in request.path else {"id": "me/set"}).encode()
        return 200, {"Content-Type": "application/json", "Content-Length": len(body)}, BytesIO(body)
