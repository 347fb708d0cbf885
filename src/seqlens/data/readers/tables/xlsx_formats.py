"""Write the numbers and dates of a workbook as Excel displays them: 007, 12.5% or 5-Mar-24."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal

# In a format code: quoted text, an escaped character, a colour or currency in brackets, or padding.
_LITERAL = r'"[^"]*"|\\.|\[[^\]]*\]|[_*].'
_NUMBER_FORMAT = re.compile(
    rf"((?>(?:{_LITERAL}|[^#0?@])*))"  # the text before the number
    r"([#0,]+)"  # the integer part
    r"(?:\.(0*)(#*))?"  # the decimals that are always shown, and those that are shown unless they are 0
    r"(E\+0+)?"  # the exponent
    rf"((?>(?:{_LITERAL}|[^#0?@/])*))",  # the text after the number
    re.IGNORECASE,
)
_LARGEST_FORMATTED = 1e100

_DATE_PART = re.compile(rf"{_LITERAL}|AM/PM|y+|m+|d+|h+|s+|.", re.IGNORECASE)
_DATE_LETTERS = "ymdhs"
# Excel shows these built-in formats in the reader's own locale, which the file does not record.
_LOCAL_DATE_FORMATS = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm", "General": "yyyy-mm-dd"}
# `strftime` would give these names in the locale of the process.
_MONTHS = "January February March April May June July August September October November December"
_WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"


def format_value(value: object, number_format: str) -> str:
    """Return the value of a cell as text, following the cell's format code, such as "0.0%" or "d-mmm-yy"."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _format_number(value, number_format)
    if isinstance(value, timedelta):
        return _format_duration(value, number_format)
    if isinstance(value, time):
        value = datetime.combine(date(1900, 1, 1), value)
    elif isinstance(value, date) and not isinstance(value, datetime):
        value = datetime.combine(value, time())
    if isinstance(value, datetime):
        number_format = _LOCAL_DATE_FORMATS.get(number_format, number_format)
        return _format_datetime(value, number_format.split(";")[0])
    return str(value)


def _format_number(value: float, number_format: str) -> str:
    sections = number_format.split(";")
    section = sections[0]
    sign = ""
    if value < 0 and len(sections) > 1:
        section = sections[1]  # This section is for negative numbers, and has its own way of marking them.
    elif value < 0:
        sign = "-"

    match = _NUMBER_FORMAT.fullmatch(section)
    # A comma after the digits would scale the number by a thousand.
    if match is None or match[2].endswith(",") or abs(value) > _LARGEST_FORMATTED:
        if isinstance(value, int):
            return str(value)
        return f"{value:.15G}"

    before, integer_code, fixed_decimals, optional_decimals, exponent, after = match.groups("")
    is_percentage = "%" in re.sub(_LITERAL, "", before + after)
    scale = 100 if is_percentage else 1
    amount = Decimal(str(abs(value))) * scale
    if exponent:
        digits = f"{float(amount):.{len(fixed_decimals)}E}"
    else:
        digits = _format_digits(amount, integer_code, len(fixed_decimals), len(fixed_decimals + optional_decimals))
    return f"{sign}{_expand_literals(before)}{digits}{_expand_literals(after)}".strip()


def _format_digits(amount: Decimal, integer_code: str, min_decimals: int, max_decimals: int) -> str:
    rounded = amount.quantize(Decimal(10) ** -max_decimals, ROUND_HALF_UP, Context(prec=200))
    integer, _, fraction = f"{rounded:f}".partition(".")
    integer = f"{int(integer):,}" if "," in integer_code else integer.zfill(integer_code.count("0"))
    fraction = fraction.rstrip("0").ljust(min_decimals, "0")
    if fraction:
        return f"{integer}.{fraction}"
    return integer


def _format_duration(duration: timedelta, number_format: str) -> str:
    minutes, seconds = divmod(round(duration.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    if "s" in number_format:
        return f"{hours}:{minutes:02}:{seconds:02}"
    return f"{hours}:{minutes:02}"


def _format_datetime(moment: datetime, number_format: str) -> str:
    parts = _DATE_PART.findall(number_format)
    letters = [part[0].lower() for part in parts if part[0].lower() in _DATE_LETTERS]
    twelve_hour = "am/pm" in number_format.lower()
    shown = []
    index = 0  # in `letters`
    for part in parts:
        if part[0].lower() in _DATE_LETTERS:
            # An m is minutes after hours or before seconds, and otherwise the month.
            follows_hours = letters[:index][-1:] == ["h"]
            precedes_seconds = letters[index + 1 : index + 2] == ["s"]
            shown.append(_format_date_field(moment, part.lower(), twelve_hour, follows_hours or precedes_seconds))
            index += 1
        elif part.upper() != "AM/PM":
            shown.append(_expand_literals(part))
        elif moment.hour < 12:
            shown.append("AM")
        else:
            shown.append("PM")
    return "".join(shown).strip()


def _format_date_field(moment: datetime, code: str, twelve_hour: bool, m_is_minutes: bool) -> str:
    """Return the field of a date that a code of one repeated letter stands for, such as "yy" or "mmm"."""
    letter = code[0]
    if letter == "y":
        if len(code) > 2:
            return f"{moment.year:04}"
        return f"{moment.year % 100:02}"

    names = {"m": _MONTHS.split()[moment.month - 1], "d": _WEEKDAYS.split()[moment.weekday()]}
    if letter in names and len(code) == 3:
        return names[letter][:3]
    if letter in names and len(code) > 3:
        return names[letter]

    numbers = {"m": moment.month, "d": moment.day, "h": moment.hour, "s": moment.second}
    if m_is_minutes:
        numbers["m"] = moment.minute
    if twelve_hour:
        numbers["h"] = (moment.hour - 1) % 12 + 1
    return str(numbers[letter]).zfill(len(code))


def _expand_literals(code: str) -> str:
    """Return a piece of a format code with each literal replaced by the text that it displays."""
    return re.sub(_LITERAL, lambda match: _literal_text(match[0]), code)


def _literal_text(literal: str) -> str:
    if literal.startswith("[$"):  # a currency and its locale, as in [$€-407]
        return literal[2:-1].partition("-")[0]
    if literal.startswith('"'):
        return literal[1:-1]
    if literal.startswith("\\"):
        return literal[1:]
    return ""
