import html
import re

import pytest

from appliance.common.errors import UserError
from appliance.web import words
from appliance.web.languages import all_texts, languages
from tests.support.ends import Appliance
from tests.support.processes import ROOT
from tests.support.records import config


@pytest.mark.parametrize("code", ["ar", "es", "fr", "hi"])
def test_every_text_is_translated_with_its_blanks_and_none_is_left_over(tmp_path, code):
    language = languages(config(tmp_path))[code]
    assert set(language.texts) == set(all_texts())
    assert language.by_machine
    assert language.direction == ("rtl" if code == "ar" else "ltr")


@pytest.mark.parametrize("template", sorted((ROOT / "appliance/web/templates").iterdir()), ids=lambda path: path.name)
def test_no_template_holds_a_word_outside_the_catalogues(template):
    markup = re.sub(r"\{\{.*?\}\}|\{%.*?%\}|\{#.*?#\}", "", template.read_text(), flags=re.S)
    shown = re.sub(r"<[^>]*>", "", markup) + "".join(
        re.findall(r'\b(?:alt|title|placeholder|aria-label)="(.*?)"', markup)
    )
    assert re.findall(r"[A-Za-z]+", html.unescape(shown)) == []


def test_every_alarm_has_words_for_the_operator():
    sources = "".join(path.read_text() for path in (ROOT / "appliance").rglob("*.py"))
    codes = set(re.findall(r'\.alarm\(\s*"(\w+)"', sources))
    assert "broker" in codes
    assert codes <= set(words.ALARMS)


def test_a_site_adds_a_language_and_what_it_has_not_translated_stays_english(rig):
    box = Appliance(rig, "mqtt://127.0.0.1:1")
    text = box.command("translation", "sw").stdout
    for english, swahili in (
        ("Print", "Chapisha <b>"),
        ("Appointment: {day}", "Miadi"),
    ):  # the second has lost its date
        text = text.replace(f'msgid "{english}"\nmsgstr ""', f'msgid "{english}"\nmsgstr "{swahili}"')
    (rig.folder / "own").mkdir()
    (path := rig.folder / "own/sw.po").write_text("\ufeff" + text, newline="\r\n")  # as Notepad saves it
    settings = config(rig.folder, language="sw", translations="own")
    own = languages(settings)["sw"]
    assert (own.name, own.by_machine) == ("Kiswahili", False)
    assert [own.say("Print"), own.say("Appointment: {day}", day=1)] == [
        "Chapisha &lt;b&gt;",
        "Appointment: <bdi>1</bdi>",
    ]
    path.write_text(text, encoding="utf-16")
    with pytest.raises(UserError, match=r"sw\.po"):
        languages(settings)
    with pytest.raises(ValueError, match="language: give one of en, ar"):
        config(rig.folder, language="xx")
