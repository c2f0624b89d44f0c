"""What there is to download, and where it goes."""

from typing import NamedTuple

KB, MB, GB = 10**3, 10**6, 10**9


class Item(NamedTuple):
    """One file on a server.

    Attributes:
        kind: What the user is told it is. Items of a kind are shown together.
        url: Its address. For a file on OSF, that of the folder which lists it.
        path: Where it goes in the data's folder. For a zip file, the folder it becomes.
        size: Roughly its bytes, as published.
        listed_as: Its name in OSF's listing.
        unpacks_to: For a zip file, roughly the bytes unpacked for each byte of it.
        members: The only files of a zip file to unpack; all if there are none.
    """

    kind: str
    url: str
    path: str
    size: float
    listed_as: str = ""
    unpacks_to: float = 0
    members: tuple[str, ...] = ()


class Plan(NamedTuple):
    """A download.

    Attributes:
        items: The files, in the order in which they are fetched.
        terms: What the user must accept, a paragraph each.
        layout: The name of the layout that it makes, which cannot be read beside another.
        rivals: Folders with other copies in that same layout.
    """

    items: list[Item]
    terms: tuple[str, ...]
    layout: str
    rivals: tuple[str, ...] = ()
