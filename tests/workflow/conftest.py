import pytest

from tests.workflow.sandbox import Sandbox, install
from tests.workflow.studies import table_study


@pytest.fixture(scope="session")
def package(tmp_path_factory):
    return install(tmp_path_factory.mktemp("site"))


@pytest.fixture(scope="session")
def built(package, tmp_path_factory):
    """One tiny study after `all`. Tests work on copies of it."""
    folder = tmp_path_factory.mktemp("built")
    sandbox = Sandbox(package, folder, table_study(folder))
    (folder / "output").write_text(sandbox.run("all", "--cores", "64"))
    return sandbox


@pytest.fixture
def sandbox(built, tmp_path):
    return built.copy(tmp_path)
