"""Takes off a file's name what file managers add when they copy it, or keep both of two files."""

import re
import unicodedata

_WORDS = (
    "copy|copia|cópia|còpia|copie|kopie|kopia|kopi|kopio|kopija|kópia|kopya|kopyas\u0131|másolata|salinan|salin|nakala"
    "|bản sao|копия|копія|копие|αντίγραφο|αντιγραφή|עותק|نسخة|نسخه|کپی|کاپی|प्रतिलिपि|कॉपी|प्रति|অনুলিপি|কপি|நகல்"
    "|สำเนา|副本|拷贝|拷貝|複製|复件|コピー|복사본|사본"
)
_COPY = f"(?:{_WORDS}|{unicodedata.normalize('NFD', _WORDS)})"  # macOS stores accents apart
_NUMBER = r" ?\(\d{1,3}\)"
_MARKS = (
    rf"{_NUMBER}$",  # Windows, Android, browsers: "x (2)"
    rf"(?: ?[-\u2013\u2014] ?|[ _]|の|的){_COPY}(?: ?\d{{1,3}})?$",  # Windows: "x - Copy"; macOS: "x copy 2"
    rf" ?\((?:[^()]* )?{_COPY}(?: [^()]*)?\)$",  # GNOME: "x (3rd copy)"; Dropbox: "x (PC's conflicted copy 2026-01-05)"
    r"\.sync-conflict-[\w-]+$",  # Syncthing
    rf"^{_COPY}(?:{_NUMBER})? (?:of|de|di|von|van|av|af) ",  # Google Drive, old Windows: "Copy (2) of x"
)
_MARK = re.compile("|".join(_MARKS), re.IGNORECASE)
_DIRECTION = re.compile("[\u200e\u200f\u202a-\u202e]")  # right-to-left systems put these around the mark


def without_copy_marks(stem: str) -> str:
    """`415_right` from `415_right - Copy (2)`."""
    bare, count = _DIRECTION.sub("", stem), 1
    while count:
        bare, count = _MARK.subn("", bare)
    return bare or stem
