from attractor.display.words import model_name
from attractor.records.model import ModelRecord
from attractor_api.web.render import pages

router = pages()


def is_playable(model: ModelRecord) -> bool:
    """Whether it recalls, and its patterns can be drawn."""
    return "recall" in model.actions and bool(model.data.shape and model.data.scale)


def model_title(model: ModelRecord) -> str:
    return model.name or f"{model_name(model.spec)} on {model.data.name}"
