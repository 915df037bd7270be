"""Figures are written here as people read them, the same in the terminal and in the inspector."""

from itertools import groupby

UNKNOWN = "unknown"


def duration(milliseconds: float | None) -> str:
    if milliseconds is None:
        return UNKNOWN
    if milliseconds < 999.5:
        return f"{milliseconds:.0f} ms"
    seconds = milliseconds / 1000
    return f"{seconds:.1f} s" if seconds < 60 else f"{seconds // 60:.0f} min {int(seconds % 60)} s"


def number(value: float | None) -> str:
    return UNKNOWN if value is None else f"{value:,.0f}"


def percent(part: int | None, whole: int) -> str:
    if part is None or not whole:
        return UNKNOWN
    if 0.99 * whole < part < whole:
        return "> 99%"
    return "< 1%" if 0 < part < whole / 100 else f"{part / whole:.0%}"


def at_least(figure: str, missing: int) -> str:
    """Mark a sum as a floor if some of its parts are `missing`."""
    return f"at least {figure}" if missing and figure != UNKNOWN else figure


def tokens(sent: int | None, received: int | None, uncounted: int = 0) -> str:
    if sent is None and received is None:
        return UNKNOWN
    return at_least(f"{number(sent)} → {number(received)}", uncounted)


def chain(names: list[str], most: int = 5) -> str:
    """Write the names of tools in the order of their calls, with repeats counted."""
    groups = [(name, len(list(same))) for name, same in groupby(names)]
    shown = [name + (f" ×{times}" if times > 1 else "") for name, times in groups[:most]]
    rest = sum(times for _, times in groups[most:])
    return " → ".join([*shown, f"{rest} more"] if rest else shown)


def cost(dollars: float | None, unpriced: int = 0) -> str:
    """Write a cost. Where some calls or parts have no price, the rest's sum is only a floor."""
    if dollars is None or (unpriced and dollars < 1e-6):
        return UNKNOWN
    places = 2 if dollars >= 1 or not dollars else 4 if dollars >= 0.001 else 6
    amount = "< $0.000001" if 0 < dollars < 1e-6 else f"${dollars:,.{places}f}"
    return at_least(amount, unpriced)


def count(number: int, noun: str) -> str:
    plural = noun + ("es" if noun.endswith("s") else "s")
    return f"{number:,} {noun if number == 1 else plural}"
