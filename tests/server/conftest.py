import pytest

from tests.server.harness import Postgres, find_postgres, running


@pytest.fixture(scope="session")
def postgres():
    if not (programs := find_postgres()):
        pytest.skip("needs postgres, with pgvector, on PATH")
    with Postgres(programs, "fsync=off") as cluster:
        yield cluster


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def new_database(request):
    """Gives the address of an empty database of each kind: None for SQLite."""
    return request.getfixturevalue("postgres").new_schema if request.param == "postgres" else lambda: None


@pytest.fixture
def server(tmp_path, new_database):
    with running(tmp_path / "server", new_database()) as server:
        yield server
