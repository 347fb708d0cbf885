"""The columns that a table has, and how a name or a number finds one of them."""

from dataclasses import dataclass
from difflib import get_close_matches

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import command, reading_option
from seqlens.core.wording import counted
from seqlens.data.readers.columns.header import fold_name
from seqlens.data.readers.text.tally import excerpt

_MAX_NUMBER_LENGTH = 9  # a longer string of digits is a name
_MAX_NAMES_LISTED = 50


def as_number(choice: str | int | None) -> int | None:
    """Return a choice of column as a number, or None if it is a name. The command line gives numbers as strings."""
    if not isinstance(choice, str):
        return choice
    if choice.strip().removeprefix("-").isdecimal() and len(choice) <= _MAX_NUMBER_LENGTH:
        return int(choice)
    return None


@dataclass(frozen=True)
class Layout:
    """The columns that a table has. Indices start at 0, and the numbers that the user sees start at 1.

    Attributes:
        file: The name of the file, for messages.
        names: The names of the columns. The list is empty if the table has none.
        width: The number of columns.
        occupied: The indices of the columns that have a name or, without a header, any text.
        unit: What the number of a row counts.
    """

    file: str
    names: list[str]
    width: int
    occupied: list[int]
    unit: str

    def label(self, index: int) -> str | int:
        """Return what finds a column again: its name if no other column has it, and otherwise its number."""
        if index < len(self.names):
            name = self.names[index]
            if name and self.find(name) == [index]:
                return name
        return index + 1

    def describe(self, index: int) -> str:
        label = self.label(index)
        if isinstance(label, str):
            return f"column {index + 1} ({excerpt(label)})"
        return f"column {index + 1}"

    def find(self, wanted: str) -> list[int]:
        """Return the indices of the columns with a name: exactly, else in any case, else as the end of a nested key."""
        names = list(enumerate(self.names))
        folded = fold_name(wanted)
        return (
            [index for index, name in names if name == wanted]
            or [index for index, name in names if name and fold_name(name) == folded]
            or [index for index, name in names if "." in name and fold_name(name.rpartition(".")[2]) == folded]
        )

    def index_of(self, choice: str | int, role: str) -> int:
        """Return the index of the one column with a name or a number, or raise an error about the option for `role`."""
        number = as_number(choice)
        if number is not None and 1 <= number <= self.width:
            return number - 1
        matches = self.find(str(choice))
        if len(matches) == 1:
            return matches[0]

        argument = role.removeprefix("second_")
        if matches:
            numbers = " and ".join(str(index + 1) for index in matches)
            raise SeqlensError(
                f'{self.file}: columns {numbers} are all named "{choice}". Give {reading_option(argument)} a number.'
            )
        if number is not None:
            raise SeqlensError(
                f"{self.file} has {counted(self.width, 'column')}, numbered from 1, "
                f"so {reading_option(argument, number)} is not among them. "
                f"{command('inspect', python='seqlens.open_data(path).description')} shows how the file is read."
            )
        if not self.names:
            raise SeqlensError(
                f'{self.file} is read without a header, so give {reading_option(argument)} a number, not "{choice}".'
            )
        raise SeqlensError(
            f'{self.file} has no column "{choice}". {self._suggest_name(str(choice))} '
            f"If the file has no header, give {reading_option(argument)} a number."
        )

    def missing_column_message(self, role: str) -> str:
        cause = f"no column named {role}" if self.names else f"no column left for the {role}"
        return f"{self.file} has {cause}. Add one, or choose one with {reading_option(role)}."

    def _suggest_name(self, wanted: str) -> str:
        names = [excerpt(name)[1:-1] for name in self.names[:_MAX_NAMES_LISTED] if name]
        by_lower_case = {name.casefold(): name for name in names}
        nearest = get_close_matches(wanted.casefold(), by_lower_case, n=1)
        if nearest:
            return f"Did you mean {by_lower_case[nearest[0]]}?"
        return f"Its columns: {', '.join(names)}."
