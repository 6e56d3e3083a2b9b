"""Names, times and numbers as people read them."""

_UNITS = ((3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"), (1e-6, "us"), (1e-9, "ns"))


def printable(value: object) -> str:
    """Spells out control characters, so that a name cannot steer a terminal or start a line."""
    text = str(value)
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def duration(seconds: float | None) -> str:
    """Three digits and a unit."""
    if seconds is None:
        return "-"
    for size, unit in _UNITS:
        if (amount := abs(seconds) / size) >= 0.9995 and (unit != "min" or amount >= 10):
            decimals = (amount < 99.95) + (amount < 9.995)
            return f"{seconds / size:.{decimals}f}{unit}"
    return "0"


def number(value: float) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.0f}" if 1e4 <= abs(value) < 1e10 else f"{value:.5g}"
