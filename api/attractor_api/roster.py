"""Turns a class list, as a school system or a spreadsheet exports it, into new accounts."""

import csv
import io
import re
import zipfile
from collections import Counter
from collections.abc import Sequence

from attractor.errors import InvalidInput, TooLarge
from attractor.records.user import Person
from attractor.store.accounts import Account, new_account

MOST_USERS = 5000
_MOST_UNPACKED = 2**25
_HEADER_WITHIN = 10  # Rows. Some exports start with the course's title.
# Headings in the order of preference, in lower case and with only their letters. After the English ones come
# those in German, French, Spanish, Italian and Dutch.
_HEADINGS = {
    "login": (
        *("username", "sisloginid", "loginid", "login", "netid", "user", "account"),
        *("benutzername", "anmeldename", "identifiant", "usuario", "gebruikersnaam"),
    ),
    "email": ("email", "emailaddress", "mail", "studentemail", "schoolemail", "primaryemail", "emailadresse"),
    "whole": ("fullname", "studentname", "displayname", "student", "name"),
    "first": (
        *("firstname", "givenname", "first", "forename"),
        *("vorname", "prénom", "prenom", "nombre", "nome", "voornaam"),
    ),
    "last": (
        *("lastname", "familyname", "surname", "last"),
        *("nachname", "familienname", "nomdefamille", "nom"),
        *("apellidos", "apellido", "cognome", "achternaam"),
    ),
}
_NOT_PEOPLE = ("points possible", "student, test", "test student")  # Rows of a Canvas grade book.
_ADDRESS = re.compile(r"[^\s<>,;\"@]+@[^\s<>,;\"@]+")


def read(
    content: bytes, column: str | None, known: Sequence[Account]
) -> tuple[list[Account], list[str], list[str]]:
    """The accounts to add, the names of those among the `known` that it lists, and notes on the reading."""
    people, note = _people(_rows(content), column)
    by_email, by_name = (
        {each.email: each for each in known if each.email},
        {each.handle: each for each in known},
    )
    # An email's first part makes the name, unless two people would then have the same one.
    stems = Counter(_stem(email) for email in {each.email for _, each in people} if email)
    added, existing, lines = [], [], dict[str | None, int]()
    for line, person in people:
        is_named = bool(person.name)
        if not is_named and person.email:
            stem = _stem(person.email)
            is_free = stems[stem] == 1 and stem != "admin" and not (stem in by_name and by_name[stem].email)
            person.name = stem if is_free else person.email
        try:
            account = new_account(person)
        except InvalidInput as refusal:
            raise InvalidInput(f"Line {line} of the roster: {refusal}") from None
        if old := by_email.get(account.email or "") or by_name.get(account.handle):
            if old.email and account.email and old.email != account.email:
                raise InvalidInput(
                    f"Line {line} of the roster gives {account.name!r} the email {account.email}, but the "
                    f"user of that name has {old.email}. Give them different names, or correct the email."
                )
            if old.handle not in lines:
                existing.append(old.name)
            elif not (account.email or (account.email == old.email and _has_login(person))):
                raise InvalidInput(
                    f"Lines {lines[old.handle]} and {line} of the roster both name {account.name!r}. "
                    "Add a column `username` or `email`."
                )
            elif (is_named and account.handle != old.handle) or _are_unlike(account.full_name, old.full_name):
                raise InvalidInput(
                    f"Lines {lines[old.handle]} and {line} of the roster give two people the same "
                    f"{'email' if account.email else 'login'}. Give each their own."
                )
            continue
        by_name[account.handle], lines[account.handle] = account, line
        if account.email:
            by_email[account.email] = account
        added.append(account)
    return added, list(dict.fromkeys(existing)), [note]


def _has_login(person: Person) -> bool:
    """A login that is listed twice is one person in two groups. A full name may be two people."""
    return person.name != _from_full_name(person.full_name)


def _are_unlike(full_name: str, other: str) -> bool:
    return bool(full_name and other) and _from_full_name(full_name) != _from_full_name(other)


def _stem(email: str) -> str:
    return email.partition("@")[0].lower()


def _from_full_name(full_name: str) -> str:
    family, _, given = full_name.rpartition(",")
    return ".".join(re.findall(r"[^\s/]+", f"{given} {family}".lower()))


def _rows(content: bytes) -> list[list[str]]:
    """These libraries load slowly, and few services ever read a roster."""
    import chardet
    from python_calamine import CalamineError, CalamineWorkbook

    try:
        if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            if content.startswith(b"PK"):
                with zipfile.ZipFile(io.BytesIO(content)) as archive:
                    if sum(part.file_size for part in archive.infolist()) > _MOST_UNPACKED:
                        raise TooLarge("The workbook is too large for a roster. Export the list as CSV.")
            book = CalamineWorkbook.from_filelike(io.BytesIO(content))
            sheet = book.get_sheet_by_index(0, load_merged_cells=False)
            return [[_cell(value) for value in row] for row in sheet.to_python(skip_empty_area=False)]
        text = content.decode(chardet.detect(content, prefer_superset=True)["encoding"] or "utf-8")
        delimiter = max(
            ",;\t", key=lambda each: sum(each in line for line in text.splitlines()) * 10 + ",;\t".index(each)
        )
        rows = csv.reader(
            io.StringIO(text.removeprefix("\ufeff"), newline=None), delimiter=delimiter, skipinitialspace=True
        )
        return [[cell.strip() for cell in row] for row in rows]
    except (CalamineError, zipfile.BadZipFile, UnicodeError, csv.Error):
        raise InvalidInput("The roster is neither text nor a workbook. Export it as CSV.") from None


def _cell(value: object) -> str:
    """A workbook holds a student's number as a float."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def _letters(heading: str) -> str:
    return "".join(filter(str.isalnum, heading.lower()))


def _columns(row: list[str], column: str | None) -> dict[str, int]:
    spelt = [_letters(cell) for cell in row]
    headings = _HEADINGS | ({"login": (_letters(column),)} if column else {})
    found = {part: next((each for each in names if each in spelt), None) for part, names in headings.items()}
    return {part: spelt.index(name) for part, name in found.items() if name}


def _people(rows: list[list[str]], column: str | None) -> tuple[list[tuple[int, Person]], str]:
    """Each person comes with their line number. A name that must come from the email is still empty."""
    filled = [(line, row) for line, row in enumerate(rows, 1) if any(row) and row[0] != "sep="]
    if len(filled) > MOST_USERS + _HEADER_WITHIN:
        raise TooLarge(f"The roster has {len(filled):,} rows, and the limit is {MOST_USERS:,}. Split it.")
    found = [_columns(row, column) for _, row in filled[:_HEADER_WITHIN]]
    at = max(range(len(found)), key=lambda index: len(found[index]), default=0)
    if not found or not found[at]:
        header, body, columns = [], filled, {}
    else:
        header, body, columns = filled[at][1], filled[at + 1 :], found[at]
    if column and "login" not in columns:
        raise InvalidInput(f"The roster has no column {column[:200]!r}.", field="column")
    body = [
        (line, row)
        for line, row in body
        if (row[0].lower() not in _NOT_PEOPLE and any(row[i] for i in columns.values() if i < len(row)))
        or not columns
    ]
    if "email" not in columns:  # Its heading may be in another language.
        addresses = Counter(i for _, row in body for i, cell in enumerate(row) if _ADDRESS.search(cell))
        likely = [i for i, count in addresses.items() if 2 * count >= len(body)]
        if columns.get("login") in likely:
            likely = [columns["login"]]
        if len(likely) > 1:  # One of the addresses may be a parent's.
            raise InvalidInput(
                f"Columns {min(likely) + 1} and {max(likely) + 1} of the roster both hold email addresses. "
                "Give the students' own the heading `email`."
            )
        if likely:
            columns["email"] = likely[0]
        if not header and "email" in columns and not _ADDRESS.search("".join(body[0][1])):
            body = body[1:]
    if not columns and all(not any(row[1:]) for _, row in body):
        columns = {"whole": 0}
    if not (body and columns):
        raise InvalidInput(
            "The roster lists nobody under a heading such as `username`, `email` or `name`. "
            "Add a heading, or say which column has the names.",
            field="column",
        )

    def person(row: list[str]) -> Person:
        cell = dict.fromkeys(_HEADINGS, "") | {part: row[i] for part, i in columns.items() if i < len(row)}
        full_name = (
            f"{cell['first']} {cell['last'] or cell['whole']}".strip()
            if cell["first"]
            else cell["whole"] or cell["last"]
        )
        email = (
            address[0].lower()[:254]
            if (address := _ADDRESS.search(cell["email"]))
            else cell["email"][:254] or None
        )
        name = cell["login"] or ("" if email else _from_full_name(full_name))
        return Person(name=name, full_name=full_name[:200], email=email)

    used = [part for part, i in columns.items() if any(row[i] for _, row in body if i < len(row))]
    source = next(part for part in ("login", "email", "whole", "last", "first") if part in used)
    heading = repr(header[columns[source]]) if columns[source] < len(header) else columns[source] + 1
    note = f"The names come from column {heading}." + (
        "" if "email" in used else " The roster has no emails."
    )
    return [(line, person(row)) for line, row in body], note
