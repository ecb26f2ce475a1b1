"""What a message about a Secret may keep."""

import pytest

from kstale.model.secrecy import without_reason


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ('admission webhook "a.b" denied the request: hunter2', '"a.b" denied the request'),
        ("ValidatingAdmissionPolicy 'p' with binding 'b' denied request: hunter2", "'p'"),
        ('Internal error occurred: failed calling webhook "a.b": got hunter2', '"a.b"'),
        ('Secret "s" is invalid: data: hunter2', "is invalid"),
        ("policy 'p' failed: no such key: hunter2", "withheld"),
        ('secrets "s" is forbidden: User "u" cannot patch resource "secrets"', "cannot patch"),
    ],
)
def test_a_message_about_a_secret_keeps_who_refused_and_not_why(message, kept):
    assert kept in without_reason(message) and "hunter2" not in without_reason(message)
