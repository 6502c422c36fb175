"""A test that takes the `driver` fixture runs in its own process, under the stand-in."""

import inspect

import pytest

from standin.server import Server


@pytest.fixture(scope="session")
def standin_server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("driver"))
    yield server
    server.close()


@pytest.fixture
def driver(standin_server):
    return standin_server.driver


def pytest_pyfunc_call(pyfuncitem):
    names = inspect.signature(pyfuncitem.obj).parameters
    if "driver" not in names:
        return None
    values = pyfuncitem.funcargs
    arguments = {name: values[name] for name in names}
    status, output = values["standin_server"].run(pyfuncitem.obj, arguments)
    if status != 0:
        pytest.fail(f"exit status {status}\n{output}", pytrace=False)
    print(output)
    return True
