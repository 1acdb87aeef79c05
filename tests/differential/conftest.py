"""python3 -m pytest tests/differential -rP [--against=rabbitmq] [--sequences=N]"""


def pytest_addoption(parser):
    parser.addoption("--against", choices=["cluster", "rabbitmq"], default="cluster",
                     help="what a lone node is compared with")
    parser.addoption("--sequences", type=int, default=12, help="how many to play")
