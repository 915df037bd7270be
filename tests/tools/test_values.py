"""What a Python twin sends, and what it gives back."""

import collections
import dataclasses
import errno
import json
import uuid

import pytest
from tracer.testing.twins import twin_of

from tracer.testing import values


@dataclasses.dataclass
class Context:
    tenant: str


def test_a_context_of_the_applications_own_counts():
    def look_up(context): ...

    sent = []
    twin_of(look_up, None, (), lambda _, body: sent.append(body), pytest.fail)(Context("acme"))
    assert sent[0]["arguments"] == {"context": {"tenant": "acme"}}


@dataclasses.dataclass
class Invoice:
    cents: int
    id: str = dataclasses.field(init=False, default_factory=lambda: uuid.uuid4().hex)

    def __post_init__(self):
        self.cents *= 100


@pytest.mark.parametrize(
    "value", [Invoice(5), collections.Counter("aab"), collections.OrderedDict(b=1, a=2)]
)
def test_a_result_comes_back_as_it_was(value):
    classes = {"Invoice": Invoice}
    back = values.restored(json.loads(json.dumps(values.stored(value, classes))), classes)
    assert back == value and type(back) is type(value)


def test_an_error_of_the_system_keeps_its_file():
    error = FileNotFoundError(errno.ENOENT, "No such file", "a.txt")
    back = values.restored_error(values.stored_error(error))
    assert type(back) is FileNotFoundError and str(back) == str(error)
    assert (back.errno, back.filename) == (errno.ENOENT, "a.txt")
