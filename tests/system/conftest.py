"""Options and fixtures of the system tests.

Tests share one broker per pytest process and keep apart by using unique names. A test that needs
its own settings, log or restarts asks for `start_broker` instead.

    python3 -m pytest tests/system -n 2 [--broker=rabbitmq] [--long]
    python3 -m pytest tests/system -m messaging [--cluster | --url=amqp://...]
"""

import contextlib
import dataclasses
import itertools
import uuid
from pathlib import Path
from typing import Any, Callable, Iterator, Optional

import pytest

from support.api import Api, User, path
from support.brokers import Broker, Config, Endpoint, RabbitMQLikeWarren, Warren
from support.client import Channel, Connection
from support.cluster import Balancer, Cluster
from support.ctl import Ctl
from support.links import RabbitMQWithLinks, Site, sites
from support.node import Node

BROKERS = {"warren": Warren, "rabbitmq": RabbitMQLikeWarren}
# Their tests get the marker `messaging`: they hold for whatever answers at an AMQP URL.
MESSAGING_MODULES = """
    acknowledgements alternate_exchanges amqplib celery channels confirms consumer_timeout consumers
    dead_letters deduplication delay_patterns delayed_exchange direct_reply_to exchanges expiry
    hash_exchanges isolation length_limits librabbitmq messages neighbours pika priorities py_amqp
    queue_arguments queues quorum_queues routing sharded_queues single_active_consumer transactions
    waiting_dead_letters
""".split()


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("warren")
    group.addoption("--broker", choices=list(BROKERS), default="warren",
                    help="the broker to test; rabbitmq proves the tests' expectations")
    group.addoption("--url", help="test the broker already running at this amqp:// URL, and skip "
                                  "the tests that need a process of their own")
    group.addoption("--cluster", action="store_true",
                    help="likewise test three nodes, giving each new connection to the next")
    group.addoption("--long", action="store_true", help="run many more rounds and larger backlogs")


def may_be_cluster(config: pytest.Config) -> bool:
    return bool(config.getoption("url") or config.getoption("cluster"))


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Item]) -> None:
    for item in items:
        if item.path.stem.removeprefix("test_") in MESSAGING_MODULES:
            item.add_marker(pytest.mark.messaging)
        marker = item.get_closest_marker("warren_only")
        if marker and config.getoption("broker") != "warren":
            item.add_marker(pytest.mark.skip(reason=marker.kwargs["reason"]))


@pytest.fixture
def on_cluster(pytestconfig: pytest.Config) -> bool:
    return may_be_cluster(pytestconfig)


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory: pytest.TempPathFactory) -> Iterator[Cluster]:
    """Leaders are spread, so that even a test with one connection mostly uses remote queues."""
    with Cluster(tmp_path_factory.mktemp("cluster"),
                 config={"queue_leader_locator": "balanced"}) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def balancer(request: pytest.FixtureRequest) -> Iterator[Optional[Balancer]]:
    if not request.config.getoption("cluster"):
        yield None
        return
    with contextlib.closing(Balancer(request.getfixturevalue("shared_cluster"))) as balancer:
        yield balancer


@pytest.fixture(scope="session")
def shared_broker(
    request: pytest.FixtureRequest, tmp_path_factory: pytest.TempPathFactory
) -> Iterator[Broker]:
    """With --cluster, the first node."""
    if request.config.getoption("cluster"):
        yield request.getfixturevalue("shared_cluster").nodes[0]
        return
    with BROKERS[request.config.getoption("broker")](tmp_path_factory.mktemp("shared")) as broker:
        yield broker


@pytest.fixture
def endpoint(request: pytest.FixtureRequest, balancer: Optional[Balancer]) -> Iterator[Endpoint]:
    """The shared broker's address. Fails the test that crashes it, and replaces it for the rest."""
    url = request.config.getoption("url")
    if url:
        yield Endpoint.from_url(url)
        return
    brokers = (request.getfixturevalue("shared_cluster").nodes if balancer
               else [request.getfixturevalue("shared_broker")])
    for broker in brokers:
        if not broker.running:
            broker.start()
    yield (balancer or brokers[0]).endpoint
    with contextlib.ExitStack() as checks:
        for broker in brokers:
            checks.callback(broker.check_or_kill)


@pytest.fixture
def make_broker(pytestconfig: pytest.Config, tmp_path: Path) -> Iterator[Callable[..., Broker]]:
    """Makes brokers for this test alone, not yet started. They must survive until its end."""
    if may_be_cluster(pytestconfig):
        pytest.skip("needs a broker process of its own")
    numbers = itertools.count(1)
    with contextlib.ExitStack() as cleanup:
        def make(config: Optional[Config] = None, **options: Any) -> Broker:
            directory = tmp_path / f"broker{next(numbers)}"
            broker = BROKERS[pytestconfig.getoption("broker")](directory, config, **options)
            # pytest shows this only if the test fails.
            cleanup.callback(lambda: print(broker.log_tail(20)))
            cleanup.callback(broker.stop)
            return broker

        yield make


@pytest.fixture
def start_broker(make_broker: Callable[..., Broker]) -> Callable[..., Broker]:
    def start(config: Optional[Config] = None, **options: Any) -> Broker:
        broker = make_broker(config, **options)
        broker.start()
        return broker

    return start


@pytest.fixture
def dial(
    request: pytest.FixtureRequest, balancer: Optional[Balancer]
) -> Iterator[Callable[..., Connection]]:
    """Opens bare sockets, to the shared broker unless given another endpoint."""
    # Set up first means torn down last: a broker stops sooner once its clients are gone.
    if "make_broker" in request.fixturenames:
        request.getfixturevalue("make_broker")
        shared = None
    else:
        shared = request.getfixturevalue("endpoint")
    with contextlib.ExitStack() as cleanup:
        def open_socket(endpoint: Optional[Endpoint] = None, **options: Any) -> Connection:
            endpoint = balancer.bypass(endpoint or shared) if balancer else endpoint or shared
            return cleanup.enter_context(Connection(endpoint, **options))

        yield open_socket


@pytest.fixture
def connect(dial: Callable[..., Connection]) -> Callable[..., Connection]:
    """Like `dial`, followed by the handshake."""
    return lambda endpoint=None, **options: dial(endpoint).handshake(**options)


@pytest.fixture
def connection(connect: Callable[..., Connection]) -> Connection:
    return connect()


@pytest.fixture
def channel(connection: Connection) -> Channel:
    return connection.channel()


@pytest.fixture
def unique() -> Callable[[], str]:
    """Makes names that nothing else has used, even on a broker that outlives the run."""
    return lambda: f"test-{uuid.uuid4().hex[:12]}"


@pytest.fixture
def name(unique: Callable[[], str]) -> str:
    return unique()


@pytest.fixture
def queue(channel: Channel, unique: Callable[[], str]) -> str:
    """An empty transient queue."""
    return channel.declare_queue(unique())


@pytest.fixture
def exchange(channel: Channel, unique: Callable[[], str]) -> str:
    """A transient direct exchange without bindings."""
    return channel.declare_exchange(unique())


@pytest.fixture
def declare(channel: Channel, unique: Callable[[], str]) -> Callable[..., str]:
    """Declares a new durable queue: `declare(max_length=1)` gives it x-max-length."""
    return lambda **arguments: channel.declare_durable(unique(), **arguments)


@pytest.fixture(params=["classic", "quorum"])
def queue_type(request: pytest.FixtureRequest) -> str:
    return str(request.param)


@pytest.fixture
def node(start_broker: Callable[..., Broker], connect: Callable[..., Connection]) -> Node:
    """A broker to restart, with the smallest journal."""
    return Node(start_broker({"journal.file_size": "64KiB"}), connect)


@pytest.fixture(params=["stop", "kill"])
def how(request: pytest.FixtureRequest) -> str:
    """Each way for `Node.restart` to end the broker."""
    return str(request.param)


@pytest.fixture
def long(pytestconfig: pytest.Config) -> bool:
    return bool(pytestconfig.getoption("long"))


@pytest.fixture
def open_api(request: pytest.FixtureRequest) -> Iterator[Callable[..., Api]]:
    """Makes clients of the HTTP API: of the shared broker and as its default user, unless told."""
    with contextlib.ExitStack() as cleanup:
        def open_client(broker: Optional[Broker] = None, **options: Any) -> Api:
            if broker is None:
                if request.config.getoption("url"):
                    pytest.skip("needs the management URL of a broker that the tests started")
                request.getfixturevalue("endpoint")
                broker = request.getfixturevalue("shared_broker")
            login = {"user": broker.endpoint.user, "password": broker.endpoint.password}
            return cleanup.enter_context(Api(broker.management_url, **{**login, **options}))

        yield open_client


@pytest.fixture
def api(open_api: Callable[..., Api]) -> Api:
    """The shared broker's HTTP API, as an administrator."""
    return open_api()


@pytest.fixture
def make_vhost(api: Api, unique: Callable[[], str]) -> Iterator[Callable[..., str]]:
    """Makes vhosts, where the default user may do anything. Keywords are the vhost's settings."""
    with contextlib.ExitStack() as cleanup:
        def make(name: Optional[str] = None, **settings: Any) -> str:
            name = name or unique()
            api.put("vhosts", name, **settings)
            cleanup.callback(api.request, "DELETE", path("vhosts", name))
            return name

        yield make


@pytest.fixture
def vhost(make_vhost: Callable[..., str]) -> str:
    return make_vhost()


@pytest.fixture
def make_user(
    api: Api, open_api: Callable[..., Api], unique: Callable[[], str]
) -> Iterator[Callable[..., User]]:
    """`make_user("management", vhost, write="^a")`: tags, and permissions if given a vhost."""
    with contextlib.ExitStack() as cleanup:
        def make(tags: str = "", vhost: Optional[str] = None, **patterns: str) -> User:
            name, password = unique(), unique()
            api.put("users", name, password=password, tags=tags)
            cleanup.callback(api.request, "DELETE", path("users", name))
            if vhost is not None:
                api.put("permissions", vhost, name,
                        body={"configure": ".*", "write": ".*", "read": ".*", **patterns})
            return User(name, password, open_api(user=name, password=password))

        yield make


@pytest.fixture
def connect_to(endpoint: Endpoint, connect: Callable[..., Connection]) -> Callable[..., Connection]:
    """Like `connect`, to a vhost of the shared broker, and as a User if given one."""
    def connect_to_vhost(vhost: str, user: Optional[User] = None, **options: Any) -> Connection:
        where = dataclasses.replace(endpoint, vhost=vhost)
        if user is not None:
            where = dataclasses.replace(where, user=user.name, password=user.password)
        return connect(where, **options)

    return connect_to_vhost


@pytest.fixture
def ctl(request: pytest.FixtureRequest) -> Ctl:
    """rabbitmqctl, or warrenctl under that name, for the shared broker."""
    if request.config.getoption("url"):
        pytest.skip("needs a broker that the tests started")
    request.getfixturevalue("endpoint")
    return Ctl.of(request.getfixturevalue("shared_broker"))


@pytest.fixture
def make_site(request: pytest.FixtureRequest, api: Api) -> Iterator[Callable[..., Site]]:
    """Makes ends for links: new vhosts of the shared broker, unless given another."""
    if "make_broker" in request.fixturenames:
        request.getfixturevalue("make_broker")  # so that it is torn down later
    with sites(lambda: request.getfixturevalue("shared_broker")) as make:
        yield make


@pytest.fixture
def here(make_site: Callable[..., Site]) -> Site:
    """Where a link runs."""
    return make_site()


@pytest.fixture
def there(make_site: Callable[..., Site]) -> Site:
    return make_site()


@pytest.fixture(scope="session")
def rabbitmq(pytestconfig: pytest.Config,
             tmp_path_factory: pytest.TempPathFactory) -> Iterator[Broker]:
    """A real one, as warren's peer."""
    if pytestconfig.getoption("broker") != "warren" or not RabbitMQWithLinks.find():
        pytest.skip("needs warren, and RabbitMQ in $RABBITMQ_HOME or on PATH")
    with RabbitMQWithLinks(tmp_path_factory.mktemp("rabbitmq")) as broker:
        yield broker
