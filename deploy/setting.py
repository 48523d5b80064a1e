"""For the installer: `setting.py CONFIG KEY` prints a setting, and `setting.py CONFIG KEY VALUE` changes it.

Reading needs only a bare Python, since it happens before anything is installed.
"""

import sys
import tomllib
from pathlib import Path
from typing import Any


def main(file: str, dotted: str, value: str | None = None) -> None:
    config, (section, _, key) = Path(file), dotted.rpartition(".")
    text = config.read_text("utf-8-sig") if config.exists() else ""
    if value is None:
        table: Any = tomllib.loads(text)
        found = (table.get(section, {}) if section else table).get(key, "")
        print(config.parent / found if found and key.endswith(("folder", "_file")) else found)
    else:
        import tomlkit

        table = tomlkit.parse(text)
        table.setdefault(section, {})
        table[section][key] = value
        config.write_text(tomlkit.dumps(table), "utf-8")


if __name__ == "__main__":
    main(*sys.argv[1:])
