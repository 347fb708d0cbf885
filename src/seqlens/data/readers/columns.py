"""Which columns are the source, the target and the features."""

from dataclasses import dataclass
from difflib import get_close_matches
from itertools import compress

from seqlens.core.errors import SeqlensError
from seqlens.data.readers.header import folded
from seqlens.data.readers.options import Columns, ReadOptions
from seqlens.data.readers.tally import counted, excerpt

ROLES = ("source", "second_source", "target", "features", "supports")


def as_number(choice: str | int | None) -> int | None:
    """A number may come from the command line as a string."""
    if isinstance(choice, str):
        return int(choice) if choice.strip().removeprefix("-").isdecimal() and len(choice) < 10 else None
    return choice


def _roles(remembered: Columns | None) -> list[str]:
    """Those that a column may take without being asked for."""
    if remembered is None:
        return list(ROLES)
    two = remembered.second_source is not None
    wanted = True, two, not remembered.own_target, remembered.features is not None, two
    return list(compress(ROLES, wanted))


@dataclass(frozen=True)
class Layout:
    """A table's columns. Indices start at 0; what the user sees starts at 1."""

    file: str
    names: list[str] | None
    width: int
    occupied: list[int]  # the columns that have a name or, without a header, any text

    def label(self, index: int) -> str | int:
        """What finds the column again: its name if that is its alone, else its number."""
        name = self.names[index] if self.names and index < len(self.names) else ""
        return name if name and self.named(name) == [index] else index + 1

    def describe(self, index: int) -> str:
        label = self.label(index)
        return f"column {index + 1}" + (f" ({excerpt(label)})" if isinstance(label, str) else "")

    def named(self, name: str) -> list[int]:
        """The columns of that name: exactly, else in any letter case, else as the last part of a nested key."""
        names = list(enumerate(self.names or []))
        return (
            [index for index, own in names if own == name]
            or [index for index, own in names if own and folded(own) == folded(name)]
            or [index for index, own in names if "." in own and folded(own.rpartition(".")[2]) == folded(name)]
        )

    def choose(self, options: ReadOptions, remembered: Columns | None) -> dict[str, int]:
        """The column of each role that has one."""
        asked = options.columns
        chosen = {role: self._asked_for(role, choice) for role, choice in asked.items()}
        if "features" in chosen and list(chosen.values()).count(chosen["features"]) > 1:
            raise SeqlensError(f"{self.file}: --features is the same column as the source or target. Choose another.")
        roles = _roles(remembered)
        earlier = {role: getattr(remembered, role, None) for role in roles}

        def offer(role: str, index: int) -> None:
            if role not in chosen and index not in chosen.values():
                chosen[role] = index

        for role, choice in earlier.items():
            for index in self.named(choice)[:1] if isinstance(choice, str) else []:
                # A model may have been trained with one column on both sides.
                if choice == earlier["source"] == earlier.get("target"):
                    chosen.setdefault(role, index)
                offer(role, index)
        for role in roles:
            if role not in chosen and self.named(role):
                offer(role, self._asked_for(role, role))
        for role, name in remembered.usual.items() if remembered else ():
            for index in self.named(name)[:1] if role in roles else []:
                offer(role, index)
        numbers = {role: choice for role, choice in earlier.items() if isinstance(choice, int)}
        # Half of a remembered pair would be worse than none: columns 2 and 3 of two would come out as 2 and 1.
        if all(number <= self.width for role, number in numbers.items() if role != "features"):
            for role, number in numbers.items():
                if number <= self.width:
                    offer(role, number - 1)
        in_order = ["source", *["second_source"] * (earlier.get("second_source") is not None), "target"]
        for role in (role for role in in_order if role in roles):
            # In "text, target" the source is plain. In "id, source" or "target, remarks" a column is missing.
            other = "source" if role == "target" else "target"
            partner = chosen.get(other) if other not in asked and self.named(other) else None
            for index in sorted(self.occupied, key=self.named("features").__contains__):
                if partner is None or (index < partner) == (role != "target"):
                    offer(role, index)
        if "source" not in chosen:
            raise SeqlensError(self.lacks("source"))
        if "second_source" in in_order and "second_source" not in chosen:
            raise SeqlensError(
                f"This model reads two sources, and {self.file} has no column left for the second. "
                "Add it, or choose both with --source A --source B."
            )
        if earlier.get("features") is not None and "features" not in chosen:
            raise SeqlensError(
                f"The model was trained with features (column {earlier['features']}), and {self.file} has no such "
                "column. Add it, or choose it with --features."
            )
        if "second_source" not in chosen:  # facts support the answer to a question
            chosen.pop("supports", None)
        return chosen

    def lacks(self, role: str) -> str:
        cause = f"no column named {role}" if self.names else f"no column left for the {role}"
        return f"{self.file} has {cause}. Add one, or choose one with --{role}."

    def _asked_for(self, role: str, choice: str | int) -> int:
        number, role = as_number(choice), role.removeprefix("second_")
        if number is not None and 1 <= number <= self.width:
            return number - 1
        matches = self.named(str(choice))
        if len(matches) == 1:
            return matches[0]
        if matches:
            numbers = " and ".join(str(index + 1) for index in matches)
            raise SeqlensError(f'{self.file}: columns {numbers} are all named "{choice}". Give --{role} a number.')
        if number is not None:
            raise SeqlensError(
                f"{self.file} has {counted(self.width, 'column')}, numbered from 1, so --{role} {number} is not "
                "among them. `seqlens inspect` shows how the file is read."
            )
        if not self.names:
            raise SeqlensError(f'{self.file} is read without a header, so give --{role} a number, not "{choice}".')
        names = [excerpt(name)[1:-1] for name in self.names[:50] if name]
        by_case = {name.casefold(): name for name in names}
        nearest = get_close_matches(str(choice).casefold(), by_case, n=1)
        advice = f"Did you mean {by_case[nearest[0]]}?" if nearest else f"Its columns: {', '.join(names)}."
        raise SeqlensError(
            f'{self.file} has no column "{choice}". {advice} If the file has no header, give --{role} a number.'
        )
