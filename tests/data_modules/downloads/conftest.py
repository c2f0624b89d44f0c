"""A loopback server that answers as S3 and OSF do, and fails in the ways they can."""

import hashlib
import io
import json
import threading
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from data_modules.downloads import servers
from hypbrena.cli import main


def md5(content):
    return hashlib.md5(content).digest()


class Handler(BaseHTTPRequestHandler):
    timeout = 10

    def log_message(self, *_):
        pass

    def do_HEAD(self):
        self.do_GET()

    def do_GET(self):
        mirror = self.server
        path, _, part = self.path[1:].partition("?partNumber=")
        mirror.requests.append((self.command, path))
        if mirror.busy:
            mirror.busy -= 1
            return self.send_error(503)
        if path not in mirror.files:
            return self.send_error(404)
        whole = mirror.files[path]
        body = mirror.parts(whole)[int(part) - 1] if part else whole
        if self.command == "GET":
            body = mirror.damaged.get(path, body)
        start = int(self.headers.get("Range", "bytes=0-")[6:-1]) if mirror.ranges else 0
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(body) - 1}/{len(body)}")
        self.send_header("Content-Length", len(body) - start)
        self.send_header("ETag", f'"{mirror.tag(whole)}"')
        if mirror.checksums:
            self.send_header("x-amz-request-id", "0")
        self.end_headers()
        if self.command == "GET":
            cuts = mirror.cuts.get(path)
            body = body[start:][: cuts.pop(0) if cuts else None]
            mirror.sent.setdefault(path, []).append(len(body))
            self.wfile.write(body)
        return None


class Mirror(HTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.files, self.requests, self.sent = {}, [], {}
        self.ranges, self.checksums, self.part = True, True, 50_000
        # By path: what is sent instead, and after how many bytes each answer breaks off.
        self.damaged, self.cuts, self.busy = {}, {}, 0

    def parts(self, content):
        return [content[i : i + self.part] for i in range(0, len(content), self.part)]

    def tag(self, content):
        if len(parts := self.parts(content)) < 2:
            return md5(content).hex()
        return f"{md5(b''.join(map(md5, parts))).hex()}-{len(parts)}"

    def damage(self, path):
        content = bytearray(self.files[path])
        content[len(content) // 2] ^= 0xFF
        self.damaged[path] = bytes(content)

    @staticmethod
    def zipped(members, compression=zipfile.ZIP_DEFLATED):
        with zipfile.ZipFile(content := io.BytesIO(), "w", compression) as archive:
            for name, member in members.items():
                archive.writestr(name, member)
        return content.getvalue()

    def list_on_osf(self, project, provider, files):
        folder, entries = f"v1/resources/{project}/providers/{provider}/", []
        for name, content in files.items():
            entry = {"name": name, "etag": md5(content).hex()}
            if provider == "osfstorage":
                hashes = {"sha256": hashlib.sha256(content).hexdigest()}
                entry |= {"path": f"/id-{name}", "size": len(content)}
                entry |= {"extra": {"hashes": hashes}}
            else:
                entry |= {"path": f"/{name}", "size": str(len(content)), "extra": {}}
            self.files[folder + entry["path"][1:]] = content
            entries.append({"attributes": entry})
        self.files[folder] = json.dumps({"data": entries}).encode()


@pytest.fixture
def mirror(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(servers, "PAUSES", (0, 0))
    monkeypatch.setattr(servers, "TIMEOUT", 10)
    with Mirror() as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True)
        thread.start()
        yield server
        server.shutdown()
        thread.join(10)


@pytest.fixture
def root(tmp_path):
    return tmp_path / "data"


@pytest.fixture
def download(mirror, root):
    """Run `hypbrena download` for subject 1 against the mirror."""

    def run(dataset, *options, accept=True):
        given = ["--subjects=1", f"--mirror={mirror.url}", *accept * ["--accept-terms"]]
        main(["download", dataset, str(root), *given, *options])

    return run
