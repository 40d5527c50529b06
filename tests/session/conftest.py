import pytest

from tests.support.nets import small_cnn


@pytest.fixture
def net():
    return small_cnn()


@pytest.fixture
def session(net):
    """It has run once, at a batch size of 2."""
    with net.session() as session:
        session.run(net.feeds())
        yield session
