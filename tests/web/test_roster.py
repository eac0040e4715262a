"""Class lists as school systems export them."""

import io

import pytest
import xlsxwriter

from attractor.errors import InvalidInput
from attractor_api import roster

MOODLE = (
    "First name,Last name,ID number,Email address\nZoë,Über,7,S1@school.example\nB,C,8,s2@school.example\n"
)
CANVAS = """Student,ID,SIS User ID,SIS Login ID,Section
    Points Possible,,,,
"Last, First",1,a,s1,Monday
"Other, One",2,b,s2,Monday
"Other, One",2,b,s2,Friday
"Student, Test",3,,4f2a9c,Monday
"""


def names(content, column=None, known=()):
    return [each.name for each in roster.read(content, column, known)[0]]


def workbook():
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for line, row in enumerate(
            [["Memory networks"], [], ["Name", "User Name"], ["A", 1001], ["B", 1002]]
        ):
            sheet.write_row(line, 0, row)
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        MOODLE.encode("utf-8-sig"),
        MOODLE.replace(",", ";").replace("\n", "\r\n").encode("cp1252") + b";;;\r\n",
        MOODLE.replace(",", "\t").encode("utf-16"),
        CANVAS.encode(),
        b"s1@school.example\n\nSome One <s2@school.example>\ns1@school.example",
        b"Nachname;Anschrift\nA;s1@school.example\nB;s2@school.example",
        b"s1\rs2\r",
        "sep=;\nNom;Prénom;Courriel\nA;Léa;s1@school.example\nA;Léa;s2@school.example".encode("cp1252"),
    ],
    ids=range(8),
)
def test_each_export_gives_the_same_class(content):
    assert names(content) == ["s1", "s2"]


def test_where_names_come_from():
    first = roster.read(MOODLE.encode(), None, [])[0][0]
    assert (first.full_name, first.email) == ("Zoë Über", "s1@school.example")
    assert names(MOODLE.encode(), "ID number") == ["7", "8"] and names(workbook()) == ["1001", "1002"]
    assert names(b'Student\n"Last, First"\n') == ["first.last"]
    assert names(b"email\na@one.example\na@two.example") == ["a@one.example", "a@two.example"]
    german = "Nachname;Vorname;E-Mail\r\nMüller;Jörg;\r\nGroß;Jürgen;\r\n".encode("cp1252")
    assert names(german) == ["jörg.müller", "jürgen.groß"]
    assert roster.read(german, None, [])[2] == [
        "The names come from column 'Nachname'. The roster has no emails."
    ]
    assert names(MOODLE.encode(), known=[first]) == ["s2"]
    assert names(b"s1@other.example", known=[first]) == ["s1@other.example"]


@pytest.mark.parametrize(
    "content, column, cause",
    [
        (b"", None, "lists nobody"),
        (b"a,b\n1,2\n", None, "lists nobody"),
        (MOODLE.encode(), "Login name", "no column"),
        (b"name\nA B\nC D\nA B\n", None, "Lines 2 and 4"),
        (b"username,email\ns1,a@x.example\ns1,b@x.example\n", None, "Line 3"),
        (b"username,email\ns1,none\n", None, "Line 2.*not an email"),
        (b"PK\x03\x04 cut short", None, "neither text nor"),
        (b"s\n" * 6000, None, "limit"),
        (b"name,email\nA Lee,home@x.example\nB Lee,home@x.example\n", None, "2 and 3.*same email"),
        (b"username,email\ns1,home@x.example\ns2,home@x.example\n", None, "2 and 3.*same email"),
        (b"name,parent,pupil\nA,p@x.example,s1@x.example\n", None, "Columns 2 and 3"),
    ],
    ids=range(11),
)
def test_an_unclear_roster_is_refused_with_its_cause(content, column, cause):
    with pytest.raises(InvalidInput, match=cause):
        names(content, column)
