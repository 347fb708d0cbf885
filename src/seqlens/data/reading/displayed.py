"""A workbook's numbers and dates as its user sees them. Formats beyond the common ones give the plain value."""

import re
from datetime import date, datetime, time, timedelta
from decimal import ROUND_HALF_UP, Context, Decimal

LITERAL = r'"[^"]*"|\\.|\[[^\]]*\]|[_*].'
NUMBER_FORMAT = re.compile(
    rf"((?:{LITERAL}|[^#0?@])*+)([#0,]+)(?:\.(0*)(#*))?(E\+0+)?((?:{LITERAL}|[^#0?@/])*+)", re.IGNORECASE
)
DATE_PART = re.compile(rf"{LITERAL}|AM/PM|y+|m+|d+|h+|s+|.", re.IGNORECASE)
# Excel shows these built-in formats in the reader's own locale, which the file does not record.
LOCAL_DATE_FORMATS = {"mm-dd-yy": "yyyy-mm-dd", "m/d/yy h:mm": "yyyy-mm-dd hh:mm", "General": "yyyy-mm-dd"}
MONTHS = "January February March April May June July August September October November December"
WEEKDAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"


def displayed(value: object, number_format: str) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return _number(value, number_format)
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}" + (f":{seconds:02}" if "s" in number_format else "")
    if isinstance(value, time):
        value = datetime.combine(date(1900, 1, 1), value)
    elif isinstance(value, date) and not isinstance(value, datetime):
        value = datetime.combine(value, time())
    if isinstance(value, datetime):
        return _moment(value, LOCAL_DATE_FORMATS.get(number_format, number_format).split(";")[0])
    return str(value)


def _number(value: float, number_format: str) -> str:
    sections = number_format.split(";")
    has_own_sign = value < 0 and len(sections) > 1
    match = NUMBER_FORMAT.fullmatch(sections[has_own_sign])
    if match is None or match[2].endswith(",") or abs(value) > 1e100:
        return str(value) if isinstance(value, int) else f"{value:.15G}"
    before, whole, fixed, optional, exponent, after = match.groups("")
    amount = Decimal(str(abs(value))) * (100 if "%" in re.sub(LITERAL, "", before + after) else 1)
    if exponent:
        digits = f"{float(amount):.{len(fixed)}E}"
    else:
        places = Decimal(10) ** -len(fixed + optional)
        integer, _, fraction = f"{amount.quantize(places, ROUND_HALF_UP, Context(prec=200)):f}".partition(".")
        integer = f"{int(integer):,}" if "," in whole else integer.zfill(whole.count("0"))
        fraction = fraction.rstrip("0").ljust(len(fixed), "0")
        digits = f"{integer}.{fraction}" if fraction else integer
    sign = "-" if value < 0 and not has_own_sign else ""
    return f"{sign}{_literals(before)}{digits}{_literals(after)}".strip()


def _moment(moment: datetime, number_format: str) -> str:
    parts = DATE_PART.findall(number_format)
    codes = [part.lower() for part in parts if part[0].lower() in "ymdhs"]
    hour = (moment.hour - 1) % 12 + 1 if "am/pm" in number_format.lower() else moment.hour
    numbers = {"m": moment.month, "d": moment.day, "h": hour, "s": moment.second}
    names = {"m": MONTHS.split()[moment.month - 1], "d": WEEKDAYS.split()[moment.weekday()]}
    shown, index = [], 0
    for part in parts:
        letter = part[0].lower()
        if letter not in "ymdhs":
            shown.append(("AM", "PM")[moment.hour >= 12] if part.upper() == "AM/PM" else _literals(part))
            continue
        # An m is minutes after hours or before seconds, and otherwise the month.
        is_minute = letter == "m" and (
            "".join(codes[:index]).endswith("h") or "".join(codes[index + 1 :]).startswith("s")
        )
        index += 1
        if letter == "y":
            shown.append(f"{moment.year:04}" if len(part) > 2 else f"{moment.year % 100:02}")
        elif len(part) > 2 and letter in names:
            shown.append(names[letter][: 3 if len(part) == 3 else None])
        else:
            shown.append(str(moment.minute if is_minute else numbers[letter]).zfill(len(part)))
    return "".join(shown).strip()


def _literals(text: str) -> str:
    def shown(match: re.Match[str]) -> str:
        part = match[0]
        if part.startswith("[$"):  # a currency and its locale
            return part[2:-1].partition("-")[0]
        return {'"': part[1:-1], "\\": part[1:]}.get(part[0], "")

    return re.sub(LITERAL, shown, text)
