"""The k stored patterns that are most like each cue."""

from attractor.errors import InvalidInput
from attractor.records.best import MOST_BEST, Best
from attractor_models import identities
from attractor_models.memories.pairs import Pairs
from attractor_models.run import Cues, Run
from attractor_models.search import HasSearch, Patterns, Ranking
from attractor_models.trained import Trained
from attractor_models.versions import stored_patterns


def own_search(trained: Trained) -> Patterns:
    """By the memory's own similarity, or by distance if it has none that can be searched."""
    stored_patterns(trained)
    memory = trained.model.memory if isinstance(trained.model, Pairs) else trained.model
    search = memory.search if isinstance(memory, HasSearch) else trained.search
    assert search
    return search


def rank(trained: Trained, cues: Cues, k: int, run: Run) -> Ranking:
    """A memory of fewer than k patterns gives them all."""
    search = own_search(trained)
    if (count := len(cues.values) * min(k, len(search.rows))) > MOST_BEST:
        message = f"This lists {count:,} matches, and the limit is {MOST_BEST:,}. Ask for fewer at a time."
        raise InvalidInput(message, field="k")
    return search.ranking(cues, k, run)


def of_empty_cues(trained: Trained, cues: Cues) -> list[str]:
    """A warning, if some cues give every pattern the same score."""
    if own_search(trained).similarity in ("cosine", "dot"):
        telling = cues.values if cues.known is None else cues.values * cues.known
    elif cues.known is None:
        return []
    else:
        telling = cues.known
    count = int((~telling.any(1)).sum())
    return bool(count) * [
        f"Every pattern ties for {count:,} of the {len(cues.values):,} cues, whose values are all unknown or "
        "zero. Their matches are only the first rows."
    ]


def best_of(trained: Trained, ranking: Ranking) -> Best:
    rows = identities.row_numbers(trained.extras, ranking.indices).cpu().numpy()
    ids = identities.ids_of(trained.extras, ranking.indices)
    return Best(ranking.scores.cpu().numpy(), rows, rows if ids is None else ids)
