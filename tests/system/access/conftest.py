"""A vhost, and a user in it whose rights a test can change."""

import pytest

from support.access import NOTHING
from support.client import channel_error


@pytest.fixture
def admin(connect_to, vhost):
    """A channel that may do anything in the vhost."""
    return connect_to(vhost).channel()


@pytest.fixture
def user(make_user, vhost):
    return make_user("", vhost)


@pytest.fixture
def grant(api, vhost, user):
    """Gives the user these patterns and no others."""
    return lambda **patterns: api.put("permissions", vhost, user.name, **{**NOTHING, **patterns})


@pytest.fixture
def open_channel(connect_to, vhost, user):
    """Opens a channel as the user, on a new connection."""
    return lambda: connect_to(vhost, user).channel()


@pytest.fixture
def refused(vhost, user):
    def expect(cause, permission, resource):
        return channel_error(cause, 403, (
            f"ACCESS_REFUSED - {permission} access to {resource} in vhost '{vhost}' "
            f"refused for user '{user.name}'"))

    return expect
