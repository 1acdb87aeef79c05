"""python3 -m pytest tests/soak -n 2 -rP [--minutes=60]"""


def pytest_addoption(parser):
    parser.addoption("--minutes", type=float,
                     help="soak for this long at a gentle pace, not for a few rounds flat out")
