"""For the installer: `apply_kit.py CONFIG KIT` puts a new enrolment into the config that a machine already has."""

import sys
from pathlib import Path
from typing import Any

import tomlkit

_THE_MACHINES = (("state_dir",), ("camera", "folder"), ("backup", "folder"))  # a kit only guesses at these
_OF_THE_OLD_HUB = ("username", "password", "ca_file", "cert_file", "key_file")


def _merge(own: Any, kit: dict[str, Any], path: tuple[str, ...] = ()) -> None:
    for key, value in kit.items():
        if isinstance(value, dict) and key in own:
            if value.get("url") != own[key].get("url"):
                for stale in own[key].keys() & _OF_THE_OLD_HUB:
                    del own[key][stale]
            _merge(own[key], value, (*path, key))
        elif key not in own or (*path, key) not in _THE_MACHINES:
            own[key] = value


def main(config: Path, kit: Path) -> None:
    own = tomlkit.parse(config.read_text("utf-8-sig"))
    _merge(own, tomlkit.parse(kit.read_text("utf-8-sig")).unwrap())
    config.write_text(tomlkit.dumps(own), "utf-8")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
