"""Choose which columns of a table are the source, the target and the features."""

from dataclasses import dataclass
from difflib import get_close_matches

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import by_interface, command, reading_option
from seqlens.data.readers.header import fold_name
from seqlens.data.readers.options import Columns, ReadOptions
from seqlens.data.readers.tally import counted, excerpt

ROLES = ("source", "second_source", "target", "features", "supports")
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
    """

    file: str
    names: list[str]
    width: int
    occupied: list[int]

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


def choose_columns(layout: Layout, options: ReadOptions, remembered: Columns | None) -> dict[str, int]:
    """Return the index of the column for each role that has one.

    A role takes the first of these that gives it a free column: the options, the name in the training data, the
    role's own name, the usual name for the task, the number in the training data, and the order of the columns.
    """
    chooser = _ColumnChooser(layout, options, remembered)
    chooser.by_remembered_names()
    chooser.by_role_names()
    chooser.by_usual_names()
    chooser.by_remembered_numbers()
    chooser.by_order()
    return chooser.finish()


class _ColumnChooser:
    """Holds the columns chosen so far. It starts with those in the options, and each step fills roles still open."""

    def __init__(self, layout: Layout, options: ReadOptions, remembered: Columns | None) -> None:
        self._layout = layout
        self._requested = options.columns
        self._roles = _automatic_roles(remembered)
        # The name or number that each role had in the training data, or None.
        self._remembered = {role: getattr(remembered, role, None) for role in self._roles}
        self._usual_names = remembered.usual if remembered else {}
        self._needs_two_sources = self._remembered.get("second_source") is not None

        self._chosen = {role: layout.index_of(choice, role) for role, choice in self._requested.items()}
        indices = list(self._chosen.values())
        if "features" in self._chosen and indices.count(self._chosen["features"]) > 1:
            raise SeqlensError(
                f"{layout.file}: {reading_option('features')} is the same column as the source or target. "
                "Choose another."
            )

    def by_remembered_names(self) -> None:
        # A model may have been trained with one column on both sides.
        sides_share_column = self._remembered["source"] == self._remembered.get("target")
        for role, name in self._remembered.items():
            if not isinstance(name, str):
                continue
            matches = self._layout.find(name)
            if matches and sides_share_column and name == self._remembered["source"]:
                self._chosen.setdefault(role, matches[0])
            elif matches:
                self._offer(role, matches[0])

    def by_role_names(self) -> None:
        for role in self._roles:
            if role not in self._chosen and self._layout.find(role):
                self._offer(role, self._layout.index_of(role, role))

    def by_usual_names(self) -> None:
        for role, name in self._usual_names.items():
            matches = self._layout.find(name)
            if matches and role in self._roles:
                self._offer(role, matches[0])

    def by_remembered_numbers(self) -> None:
        width = self._layout.width
        numbers = {role: number for role, number in self._remembered.items() if isinstance(number, int)}
        # Half of a remembered pair would be worse than none: columns 2 and 3 of two would come out as 2 and 1.
        if any(number > width for role, number in numbers.items() if role != "features"):
            return
        for role, number in numbers.items():
            if number <= width:
                self._offer(role, number - 1)

    def by_order(self) -> None:
        self._offer_in_order("source", other_side="target")
        if self._needs_two_sources:
            self._offer_in_order("second_source", other_side="target")
        if "target" in self._roles:
            self._offer_in_order("target", other_side="source")

    def finish(self) -> dict[str, int]:
        """Return the chosen columns, or raise an error if one that the model reads is missing."""
        file = self._layout.file
        if "source" not in self._chosen:
            raise SeqlensError(self._layout.missing_column_message("source"))
        if self._needs_two_sources and "second_source" not in self._chosen:
            both = by_interface("--source A --source B", '`ReadOptions(source=["A", "B"])`')
            raise SeqlensError(
                f"This model reads two sources, and {file} has no column left for the second. "
                f"Add it, or choose both with {both}."
            )
        if self._remembered.get("features") is not None and "features" not in self._chosen:
            raise SeqlensError(
                f"The model was trained with features (column {self._remembered['features']}), and {file} has no such "
                f"column. Add it, or choose it with {reading_option('features')}."
            )
        if "second_source" not in self._chosen:  # Facts support the answer to a question, and there is none.
            self._chosen.pop("supports", None)
        return self._chosen

    def _offer(self, role: str, index: int) -> None:
        """Give a column to a role, if the role has none yet and the column is free."""
        if role not in self._chosen and index not in self._chosen.values():
            self._chosen[role] = index

    def _offer_in_order(self, role: str, other_side: str) -> None:
        """Give a role the first free column. One that is named "features" comes last."""
        feature_columns = self._layout.find("features")
        candidates = sorted(self._layout.occupied, key=lambda index: index in feature_columns)
        # If the header names the other side, a source must stand before it and a target after it. In "text, target"
        # the source is plain, but in "id, source" or "target, remarks" a column is missing.
        header_names_other_side = other_side not in self._requested and self._layout.find(other_side)
        if header_names_other_side and other_side in self._chosen:
            boundary = self._chosen[other_side]
            if role == "target":
                candidates = [index for index in candidates if index > boundary]
            else:
                candidates = [index for index in candidates if index < boundary]
        for index in candidates:
            self._offer(role, index)


def _automatic_roles(remembered: Columns | None) -> list[str]:
    """Return the roles that may take a column without being asked to: for a trained model, only those that it has."""
    if remembered is None:
        return list(ROLES)
    unwanted = set()
    if remembered.second_source is None:
        unwanted.update(["second_source", "supports"])
    if remembered.own_target:
        unwanted.add("target")
    if remembered.features is None:
        unwanted.add("features")
    return [role for role in ROLES if role not in unwanted]
