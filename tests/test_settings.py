import pytest

from tracer import (
    TracerError,
)
from tracer.settings import load_settings


@pytest.mark.parametrize("name", ["tracer.toml", "pyproject.toml"])
def test_settings_as_a_windows_editor_saves_them(tmp_path, name):
    (tmp_path / name).write_bytes("[tool.tracer]\r\n\tvolatile = ['é\\d+']\r\n".encode("utf-8-sig"))
    assert load_settings(tmp_path / "below").volatile == [r"é\d+"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("volatil = []", "Did you mean 'volatile'"),
        ("ignore-params = []", "Did you mean 'ignore_params'"),
        ("volatile = 'one'", "volatile: Input should be a valid list"),
        ("redact = ['(']", "not a regular expression"),
        ('redact = ["\\d"]', "not valid TOML.*line 1"),
        ("prices.m = {input = 1, ouput = 2}", "prices.m.ouput is not a known key"),
        ("[prices]\nencrypt = true", r"'encrypt' is inside the table \[prices\]. Move it"),
        ("[prices.m]\ninput = 1\nredact = []", r"'redact' is inside the table \[prices\]"),
        ("[upstreams]\nencrypt = true", r"'encrypt' is inside the table \[upstreams\]"),
        ("redact = []".encode("utf-16"), "not UTF-8"),
    ],
)
def test_a_mistake_in_the_settings_is_named(tracer, content, message):
    tracer.write("tracer.toml", content)
    with pytest.raises(TracerError, match=f"tracer.toml.*{message}"):
        load_settings(tracer.folder)
