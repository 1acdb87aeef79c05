"""Booted with no seed, the image is a single node."""

import pika
import pytest
from guests import ADDRESS, LIFETIME_S, Guest

pytestmark = pytest.mark.timeout(LIFETIME_S)
GREETING = rf"warren is set up at {ADDRESS}\n +user: (\w+)\n +password: (\w{{32}})\n"


@pytest.fixture(scope="module")
def guest(image, tmp_path_factory):
    with Guest(image, tmp_path_factory.mktemp("single")) as guest:
        guest.login = guest.await_console(GREETING).groups()
        yield guest


def test_the_password_on_the_console_admits_a_client(guest):
    guest.publish(b"hello", *guest.login)
    assert guest.peek(*guest.login) == b"hello"


@pytest.mark.parametrize("user", ["guest", "admin"])
def test_no_other_does(guest, user):
    with pytest.raises(pika.exceptions.ProbableAuthenticationError):
        guest.connect(user, "guest")


def test_the_password_and_a_message_outlast_a_power_cut(guest):
    guest.publish(b"hello", *guest.login)
    guest.cut_power_and_start_without_seed()
    assert guest.await_console(GREETING).groups() == guest.login
    assert "being set up" not in guest.console()
    assert guest.peek(*guest.login) == b"hello"
