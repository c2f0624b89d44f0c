"""Asking servers about files, and receiving them across broken connections."""

import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

import requests
import urllib3

from data_modules.downloads.checks import CHUNK, Checksum
from data_modules.downloads.plan import Item
from data_modules.errors import InputError, listed

PAUSES = (1, 2, 4, 8, 16, 32)
"""The seconds to wait before each new try. Progress starts the series afresh."""
TIMEOUT = 60

_BUSY = (408, 429, 500, 502, 503, 504)
_ELSEWHERE = "Try again later, or name a server that has it with --mirror."


class Remote(NamedTuple):
    """A file as its server describes it. `version` changes when the file does."""

    url: str
    size: int
    checksum: Checksum | None
    version: str


class _TransientError(Exception):
    """A failure that another try may not meet."""


def _persist[T](url: str, attempt: Callable[[], T], held: Callable[[], int] = int) -> T:
    """Repeat `attempt` until it works, or keeps failing with no more bytes `held`."""
    pauses, most = iter(PAUSES), held()
    while True:
        try:
            return attempt()
        except (
            _TransientError,
            requests.RequestException,
            urllib3.exceptions.HTTPError,
        ) as error:
            if held() > most:
                pauses, most = iter(PAUSES), held()
            if (pause := next(pauses, None)) is None:
                why = error if isinstance(error, _TransientError) else type(error).__name__
                raise InputError(
                    f"{url} could not be fetched ({why}). Check the connection, then run "
                    "the same command again: it continues where it stopped."
                ) from error
            time.sleep(pause)


def _expect_success(url: str, response: requests.Response) -> None:
    status = f"{response.status_code} {response.reason}"
    if response.status_code in _BUSY:
        raise _TransientError(status)
    if response.status_code not in (200, 206):
        raise InputError(f"{url} answers {status}. Expected a file there. {_ELSEWHERE}")


class Servers(requests.Session):
    """The data sets' servers, or one mirror that has the same paths as all of them."""

    def __init__(self, mirror: str | None = None) -> None:
        if mirror is not None and not re.match(r"https?://[^/]", mirror):
            raise InputError(
                f"--mirror is '{mirror}'. Set it to an address that starts with http:// "
                "or https://."
            )
        super().__init__()
        # Sizes, ranges and checksums are those of the file as it is stored.
        self.headers["Accept-Encoding"] = "identity"
        self.mirror = mirror
        self._listings: dict[str, requests.Response] = {}

    def _ask(self, method: str, url: str) -> requests.Response:
        def attempt() -> requests.Response:
            response = self.request(method, url, timeout=TIMEOUT)
            _expect_success(url, response)
            return response

        return _persist(url, attempt)

    def describe(self, item: Item) -> Remote:
        """Where the file is, with its exact size and any checksum."""
        url = self.mirror.rstrip("/") + urlsplit(item.url).path if self.mirror else item.url
        if item.listed_as:
            return self._from_listing(url, item.listed_as)
        headers = self._ask("HEAD", url).headers
        if not headers.get("Content-Length", "").isdecimal():
            raise InputError(f"{url} comes with no size to check it against. {_ELSEWHERE}")
        size, tag = int(headers["Content-Length"]), headers.get("ETag", "").strip('"')
        # Other servers' tags, and S3's under managed keys, only look like an MD5.
        encryption = headers.get("x-amz-server-side-encryption", "AES256")
        is_md5 = "x-amz-request-id" in headers and encryption == "AES256"
        checksum = self._from_tag(url, tag, size) if is_md5 else None
        return Remote(url, size, checksum, tag or headers.get("Last-Modified", ""))

    def _from_tag(self, url: str, tag: str, size: int) -> Checksum | None:
        """S3's ETag is an MD5, or that of a large file's parts followed by their count."""
        if not (match := re.fullmatch(r"([0-9a-f]{32})(?:-([1-9]\d*))?", tag)):
            return None
        if not match[2]:
            return Checksum("md5", match[1])
        count = int(match[2])
        try:
            first, last = (
                int(self._ask("HEAD", f"{url}?partNumber={n}").headers["Content-Length"])
                for n in (1, count)
            )
        except (InputError, KeyError, ValueError):
            return None
        even = first * (count - 1) + last == size and last <= first
        return Checksum("md5", match[1], first) if even else None

    def _from_listing(self, url: str, name: str) -> Remote:
        if url not in self._listings:
            self._listings[url] = self._ask("GET", url)
        try:
            entries = (entry["attributes"] for entry in self._listings[url].json()["data"])
            files: dict[str, Any] = {entry["name"]: entry for entry in entries}
            if name not in files:
                raise InputError(
                    f"{url} lists {listed(sorted(files))}. Expected {name}. {_ELSEWHERE}"
                )
            file = files[name]
            hashes = (file.get("extra") or {}).get("hashes") or {}
            known = (Checksum(a, hashes[a]) for a in ("sha256", "md5") if hashes.get(a))
            address = url + file["path"].lstrip("/")
            return Remote(address, int(file["size"]), next(known, None), file.get("etag"))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise InputError(
                f"{url} does not answer with OSF's list of files and sizes. {_ELSEWHERE}"
            ) from error

    def receive(self, remote: Remote, part: Path, show: Callable[[int], None]) -> None:
        """Add to `part` what it lacks of the file. `show` is told the bytes held."""
        part.touch()
        attempt = partial(self._append, remote, part, show)
        _persist(remote.url, attempt, lambda: part.stat().st_size)

    def _append(self, remote: Remote, part: Path, show: Callable[[int], None]) -> None:
        if (held := part.stat().st_size) >= remote.size:
            return
        rest = {"Range": f"bytes={held}-"} if held else {}
        with self.get(remote.url, headers=rest, stream=True, timeout=TIMEOUT) as response:
            _expect_success(remote.url, response)
            if response.status_code == 206:
                sent = response.headers.get("Content-Range", "")
                if not re.fullmatch(rf"bytes {held}-\d+/({remote.size}|\*)", sent):
                    raise _TransientError(f"'{sent}' came for the bytes from {held} on")
            else:
                # The server sends the whole file, or else a page that must not replace
                # the bytes held.
                length = response.headers.get("Content-Length", str(remote.size))
                if length != str(remote.size):
                    raise _TransientError(f"{length} bytes came, not {remote.size}")
                held = 0
            with part.open("ab" if held else "wb") as file:
                for chunk in response.raw.stream(CHUNK, decode_content=False):
                    held += file.write(chunk)
                    show(held)
                    if held > remote.size:
                        return
        if held < remote.size:
            raise _TransientError(f"it ended after {held:,} of {remote.size:,} bytes")
