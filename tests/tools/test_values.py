"""What a Python twin sends, and what it gives back."""

import collections
import dataclasses
import errno
import json
import uuid

import pytest
from pytest_tracer import values
from pytest_tracer.twins import twin_of


@dataclasses.dataclass
class Context:
    tenant: str


def test_a_context_of_the_applications_own_counts():
    def look_up(context): ...

    sent = []
    twin_of(look_up, None, (), lambda _, body: sent.append(body), pytest.fail)(Context("acme"))
    assert sent[0]["arguments"] == {"context": {"tenant": "acme"}}
