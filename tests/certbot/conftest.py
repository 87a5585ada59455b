import pytest
from certbot_host import CertbotHost
from harness import KeyStore, short_folder


@pytest.fixture(scope="session")
def ordinary_key():
    with short_folder() as directory:
        yield KeyStore(directory).ordinary()


@pytest.fixture
def host(ordinary_key):
    with short_folder() as directory, CertbotHost(directory, ordinary_key) as machine:
        yield machine
