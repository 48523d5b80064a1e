"""The languages of the pages and the letter, from gettext catalogues."""

import re
from dataclasses import dataclass
from datetime import date, datetime
from functools import cached_property
from pathlib import Path

from babel import Locale, UnknownLocaleError
from babel.dates import format_date
from babel.messages import Catalog
from babel.messages.pofile import PoFileError, read_po
from jinja2 import Environment
from jinja2.ext import extract_from_ast
from markupsafe import Markup, escape

from appliance.common.errors import UserError
from appliance.config import Config
from appliance.web import words

# Babel knows these too, but each language that it loads stays in memory.
_NAMES = {"en": "English", "es": "Español", "fr": "Français", "hi": "हिन्दी", "ar": "العربية"}
_BLANK = re.compile(r"\{(\w+)\}")


@dataclass(frozen=True)
class Language:
    code: str
    path: Path | None

    @cached_property
    def catalogue(self) -> Catalog:
        if self.path is None:
            return Catalog()
        try:
            with self.path.open(encoding="utf-8-sig") as file:
                return read_po(file, abort_invalid=True)
        except (PoFileError, ValueError) as error:
            raise UserError(f"{self.path} is not a catalogue in UTF-8: {error}") from error

    @cached_property
    def texts(self) -> dict[str, str]:
        """A translation that is marked as fuzzy, or has lost a blank such as a date, gives way to the English."""
        entries = ((str(one.id), str(one.string)) for one in self.catalogue if one.id and one.string and not one.fuzzy)
        return {key: text for key, text in entries if set(_BLANK.findall(key)) == set(_BLANK.findall(text))}

    @cached_property
    def locale(self) -> Locale | None:
        try:
            return Locale.parse(self.code.replace("-", "_"))
        except UnknownLocaleError, ValueError:
            return None

    @property
    def name(self) -> str:
        return _NAMES.get(self.code) or ((self.locale and self.locale.get_display_name()) or self.code).capitalize()

    @property
    def direction(self) -> str:
        return self.locale.text_direction if self.locale else "ltr"

    @property
    def by_machine(self) -> bool:
        return "machine" in self.catalogue.last_translator.lower()

    def say(self, text: str, **values: object) -> Markup:
        """Each value is set apart, so that a Latin name does not reorder an Arabic sentence."""
        template = escape(self.texts.get(text, text))
        return Markup(_BLANK.sub(lambda blank: f"<bdi>{escape(values[blank[1]])}</bdi>", template))

    def day(self, day: date | str) -> str:
        day = date.fromisoformat(day) if isinstance(day, str) else day
        return format_date(day, "d MMM y" if self.path is None else "long", self.locale or "en")

    def moment(self, moment: datetime | float) -> str:
        local = moment.astimezone() if isinstance(moment, datetime) else datetime.fromtimestamp(moment)
        return f"{self.day(local.date())} {local:%H:%M}"


def languages(config: Config) -> dict[str, Language]:
    """Raises `UserError` for a site's file that cannot be read. The shipped ones are read when first used."""
    found = {code: Language(code, path) for code, path in config.catalogues.items()}
    for language in found.values():
        if language.path and language.path.parent == config.translations:
            _ = language.texts
    return found


def all_texts() -> list[str]:
    """Everything that a catalogue translates."""
    sources = (path.read_text() for path in sorted((Path(__file__).parent / "templates").iterdir()))
    calls = (call for source in sources for call in extract_from_ast(Environment().parse(source), babel_style=False))
    return list(dict.fromkeys([*words.TEXTS, *(str(texts[0]) for _, _, texts in calls if texts)]))


def catalogue_to_edit(language: Language) -> Catalog:
    """Every text, with the translation that it has so far."""
    catalogue = Catalog(
        language.locale,
        project="fundusbox",
        version="",
        msgid_bugs_address=" ",
        language_team=" ",
        header_comment="# Once a clinician has checked every text, put their name in Last-Translator.",
        last_translator=language.catalogue.last_translator,
        fuzzy=False,
        revision_date=datetime.now().astimezone(),
    )
    for text in all_texts():
        catalogue.add(text, language.texts.get(text, ""))
    return catalogue
