import pytest

from attractor.settings import Settings
from attractor.store import Store
from tests.stacks import separate_redis


@pytest.fixture(scope="module")
def redis_url(tmp_path_factory):
    with separate_redis(tmp_path_factory.mktemp("redis")) as url:
        yield url


@pytest.fixture
def store(redis_url, tmp_path):
    """An empty store on a real server, with no worker: the test plays that part."""
    store = Store(Settings(home=tmp_path, redis_url=redis_url, max_unfinished=50))
    store.redis.flushall()
    return store
