"""What a Python twin sends, and what it gives back."""

import collections
import dataclasses
import errno
import functools
import io
import json
import pathlib
import urllib.error
import uuid
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

import pydantic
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


class Billing:
    def __call__(self, cents) -> Invoice: ...


@pytest.mark.parametrize("tool", [Billing(), functools.partial(Billing().__call__, 5)])
def test_the_annotation_of_a_partial_or_a_callable_object_is_read(tool):
    assert values.classes_of(tool)["Invoice"] is Invoice


def test_an_error_of_the_system_keeps_its_file():
    error = FileNotFoundError(errno.ENOENT, "No such file", "a.txt")
    back = values.restored_error(values.stored_error(error))
    assert type(back) is FileNotFoundError and str(back) == str(error)
    assert (back.errno, back.filename) == (errno.ENOENT, "a.txt")


class Line(pydantic.BaseModel, extra="allow"):
    sku: str = pydantic.Field("", serialization_alias="SKU")
    cost: int = pydantic.Field(0, exclude=True)
    anything: Any = None
    page: pydantic.HttpUrl | None = None
    key: pydantic.SecretStr | None = None
    _seen: int = 0

    @pydantic.field_validator("cost")
    @classmethod
    def in_cents(cls, cost):
        if cost < 0:
            raise ValueError("below zero")
        return cost * 100


@dataclasses.dataclass
class Path:
    stops: dataclasses.InitVar[int]

    def __post_init__(self, stops):
        self.legs = stops - 1


type Tree[T] = T | list[Tree[T]]
type Found = Tree[Line] | Path | pydantic.RootModel[list[Line]]


def find() -> Found: ...


def replayed(value):
    classes = values.classes_of(find)
    return values.restored(json.loads(json.dumps(values.stored(value, classes))), classes)


def test_a_model_comes_back_with_all_that_it_held():
    line = Line(sku="a", cost=2, anything=(b"x", {1: Path(3)}), page="https://a.test", more={2})
    line._seen = 4
    back = replayed(line)
    assert back == line and back.model_fields_set == line.model_fields_set
    assert (back.cost, back._seen, back.anything[1][1].legs) == (200, 4, 2)
    assert replayed(lines := pydantic.RootModel[list[Line]]([line])) == lines


def test_an_excluded_field_of_an_argument_counts():
    assert values.stored(Line(cost=2), None)["cost"] == 200


@pytest.mark.parametrize(
    "value",
    [
        collections.defaultdict(list, a=[1]),
        collections.deque([1], 3),
        datetime(2026, 10, 25, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin")),
        pathlib.Path("a"),
    ],
)
def test_a_standard_value_keeps_its_details(value):
    assert repr(replayed(value)) == repr(value)


@pytest.mark.parametrize(
    ("value", "named"),
    [
        (Line(key="hush"), "SecretStr"),
        (Line(anything=Context("a")), "Context"),
        (collections.defaultdict(lambda: 1), "defaultdict"),
        (type("Row", (dict,), {})(), "Row"),
        (pathlib.PureWindowsPath("a"), "PureWindowsPath"),
    ],
)
def test_what_would_come_back_changed_is_refused(value, named):
    with pytest.raises(values.UnstorableError, match=named):
        replayed(value)


def raised_again(error):
    back = values.restored_error(json.loads(json.dumps(values.stored_error(error))))
    assert isinstance(back, type(error)) and str(back) == str(error)
    return back


@pytest.mark.parametrize("text", ['{"cost": -1, "sku": 3}', '{"page": "x"}', "[]", "{"])
def test_an_error_of_validation_keeps_its_class_and_details(text):
    with pytest.raises(pydantic.ValidationError) as caught:
        Line.model_validate_json(text)
    assert repr(raised_again(caught.value).errors()) == repr(caught.value.errors())


def test_a_group_keeps_its_members():
    bad_text = UnicodeDecodeError("utf-8", b"\xff", 0, 1, "bad")
    group = ExceptionGroup("all", [KeyError("a"), ExceptionGroup("some", [bad_text])])
    back = raised_again(group)
    assert type(back) is ExceptionGroup and repr(back) == repr(group)
    assert back.exceptions[1].exceptions[0].object == b"\xff"


def test_an_attribute_that_was_not_stored_is_an_attribute_error():
    back = raised_again(urllib.error.HTTPError("https://a.test", 404, "No", {}, io.BytesIO(b"x")))
    assert type(back) is urllib.error.HTTPError and back.code == 404
    assert not hasattr(back, "read") and not hasattr(back, "nothing")

    class RefusedError(Exception):
        response = None

    (error := RefusedError("no")).response = object()
    assert not hasattr(raised_again(error), "response")


def test_an_exception_that_cannot_be_made_again_fails_the_recording():
    def check():
        Line(sku=object())

    failures = []
    with pytest.raises(values.UnstorableError):
        twin_of(check, None, (), lambda *_: {"call": 1}, failures.append)()
    assert failures[0].startswith("The exception of check cannot be stored")


def replay_on(function, recorded, again):
    """Record a call with one argument, and replay it with the other."""
    sent = []

    def record(_, body):
        sent.append(json.loads(json.dumps(body)))
        return {"call": "1"}

    twin_of(function, None, (), record, pytest.fail)(recorded)
    twin_of(function, None, (), lambda *_: {"recorded": sent[-1]}, pytest.fail)(again)


def test_a_change_to_the_extra_fields_of_a_model_happens_again():
    def annotate(line):
        line.tags.append("new")
        line.note = "urgent"
        del line.draft

    recorded, again = Line(tags=[], draft=True), Line(tags=(tags := []), draft=True)
    replay_on(annotate, recorded, again)
    assert again.model_extra == {"tags": ["new"], "note": "urgent"} and again.tags is tags


@dataclasses.dataclass(frozen=True)
class Status:
    name: str
    log: list


class StatusModel(pydantic.BaseModel, frozen=True):
    name: str
    log: list


@pytest.mark.parametrize("kind", [Status, StatusModel])
def test_a_frozen_part_of_an_argument_is_replaced_and_not_rewritten(kind):
    def pay(order):
        order["status"] = kind(name="paid", log=[])
        order["audit"].log.append("paid")

    unpaid, audit = kind(name="unpaid", log=[]), kind(name="audit", log=[])
    order = {"status": unpaid, "audit": audit}
    replay_on(pay, {"status": unpaid, "audit": kind(name="audit", log=[])}, order)
    assert (order["status"].name, unpaid.name) == ("paid", "unpaid")
    assert order["audit"] is audit and audit.log == ["paid"]
