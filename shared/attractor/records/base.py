from pydantic import BaseModel, ConfigDict

# The version of every stored record and file. Raising it takes a tested migration.
FORMAT = 2

Label = bool | int | float | str


class Record(BaseModel):
    """Unknown fields are ignored, so that an older client can read a newer service."""

    model_config = ConfigDict(
        allow_inf_nan=False, defer_build=True, ser_json_bytes="base64", val_json_bytes="base64"
    )


class Page[Item](Record):
    """Newest first. Pass `next` as `cursor` for the following page; it is null on the last."""

    items: list[Item]
    next: str | None = None
