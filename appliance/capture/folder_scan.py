"""Walks the camera's folder for files that are new or changed."""

import os
import stat
from collections.abc import Callable, Iterator
from typing import NamedTuple

from appliance.capture.backlog import Sighting, signature
from appliance.capture.clutter import passed_over
from appliance.capture.tree import is_folder, trouble_with


class _Listing(NamedTuple):
    changed: int
    folders: list[str]
    troubles: set[str]


class FolderScan:
    def __init__(
        self, root: str, known: dict[int, int], key_of: Callable[[str], int], beat: Callable[[], None]
    ) -> None:
        self._root, self._known, self._key_of, self._beat = root, known, key_of, beat
        self._listings: dict[str, _Listing] = {}
        self.saw_files = False

    @property
    def troubles(self) -> list[str]:
        return sorted({trouble for listing in self._listings.values() for trouble in listing.troubles})

    def forget(self, folder: str) -> None:
        self._listings.pop(folder, None)

    def sighting(self, name: str, status: os.stat_result) -> Sighting:
        return Sighting(self._root, name, self._key_of(name), signature(status), size=status.st_size)

    def walk(self, full: bool) -> Iterator[tuple[float, Sighting]]:
        """With their times. A quick walk looks only for new names, in folders that changed."""
        pending, listings = [""], {}
        while pending:
            self._beat()
            folder = pending.pop()
            try:
                changed = os.stat(os.path.join(self._root, folder)).st_mtime_ns
                listing = self._listings.get(folder)
                if full or not listing or listing.changed != changed or listing.troubles:
                    listing = _Listing(changed, [], set())
                    yield from self._list(folder, listing, full)
            except OSError as error:
                if not folder:
                    raise
                listing = _Listing(0, [], set(filter(None, [trouble_with(error, link=False)])))
            listings[folder] = listing
            pending += listing.folders
        self._listings = listings

    def _list(self, folder: str, listing: _Listing, full: bool) -> Iterator[tuple[float, Sighting]]:
        prefix = f"{folder}/" if folder else ""
        with os.scandir(os.path.join(self._root, folder)) as entries:
            for entry in entries:
                name = prefix + entry.name
                try:
                    if is_folder(entry):
                        listing.folders.extend([] if passed_over(entry.name) else [name])
                        continue
                    self.saw_files = True
                    known = self._known.get(self._key_of(name))
                    if full if known is not None else not passed_over(entry.name):
                        status = entry.stat()
                        if signature(status) != known and stat.S_ISREG(status.st_mode):
                            yield status.st_mtime, self.sighting(name, status)
                except OSError as error:
                    if not passed_over(entry.name) and (trouble := trouble_with(error, entry.is_symlink())):
                        listing.troubles.add(trouble)
