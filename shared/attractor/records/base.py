from pydantic import BaseModel, ConfigDict, Field

# The version of every stored record and file. Raising it takes a tested migration.
FORMAT = 3

ADMIN = "admin"  # The administrator's name and account.
OWNER_MARK = "\x1f"  # No name can contain this character.

Label = bool | int | float | str


class Record(BaseModel):
    """Unknown fields are ignored, so that an older client can read a newer service."""

    model_config = ConfigDict(
        allow_inf_nan=False, defer_build=True, ser_json_bytes="base64", val_json_bytes="base64"
    )


class Owned(Record):
    """A job, data set or model. One that was stored without an owner is the administrator's."""

    owner: str = Field(ADMIN, description="The name of the user that it belongs to.")
    account: str = Field(ADMIN, description="That user's id.")
    shared: bool = Field(False, description="Every user may see and use it.")


def stored_name(name: str, account: str) -> str:
    """The key under which the catalogue keeps a name, so that two users may use the same name."""
    return name if account == ADMIN else f"{account}{OWNER_MARK}{name}"


class Page[Item](Record):
    """Newest first. Pass `next` as `cursor` for the following page; it is null on the last."""

    items: list[Item]
    next: str | None = None
