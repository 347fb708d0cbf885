"""Choose which columns of a table are the source, the target and the features."""

from dataclasses import dataclass

from seqlens.core.errors import SeqlensError
from seqlens.core.option_names import by_interface, reading_option
from seqlens.data.readers.columns import names as column_names
from seqlens.data.readers.columns.ambiguity import Ambiguities
from seqlens.data.readers.columns.lookup import Layout
from seqlens.data.readers.columns.profile import Kind, Profile
from seqlens.data.readers.columns.ranking import is_misnamed, is_origin, rank
from seqlens.data.readers.options import Columns, ReadOptions
from seqlens.data.readers.tables.table import Sample

ROLES = ("source", "context", "second_source", "target", "features", "supports")
INPUT_ROLES = ("source", "context", "second_source", "features")

_MIN_FILLED_FEATURES = 0.9  # A row without features is skipped.


@dataclass(frozen=True)
class Choice:
    """The columns to read. Indices start at 0.

    Attributes:
        indices: The column for each role that has one.
        references: The columns that hold further targets.
        guessed: The roles whose columns were chosen by what they hold or by a usual name.
        by_number: The roles whose columns were chosen by their numbers in the training data.
    """

    indices: dict[str, int]
    references: list[int]
    guessed: frozenset[str]
    by_number: frozenset[str]

    @property
    def used(self) -> list[int]:
        return [*self.indices.values(), *self.references]


def choose_columns(
    layout: Layout,
    profiles: list[Profile],
    body: Sample,
    options: ReadOptions,
    remembered: Columns | None,
    need_target: bool,
) -> Choice:
    """Choose the column for each role.

    A role takes the first of these that gives it a free column: the options, the name in the training data, the
    role's own name, the usual name for the task, the number in the training data, a usual pair of names, and what the
    columns hold.

    Args:
        layout: The table's columns.
        profiles: What each of them holds.
        body: The first rows below the header.
        options: The user's choices.
        remembered: The columns of the model's training data, or the usual ones for its task.
        need_target: Whether the table must have a target.
    """
    chooser = _ColumnChooser(layout, profiles, options, remembered, need_target)
    chooser.by_remembered_names()
    chooser.by_role_names()
    chooser.by_task_names()
    chooser.by_remembered_numbers()
    chooser.by_usual_pairs()
    chooser.by_instruction()
    chooser.join_context()
    chooser.by_content(body)
    return chooser.finish()


class _ColumnChooser:
    """Holds the columns chosen so far. It starts with those in the options, and each step fills roles still open."""

    def __init__(
        self,
        layout: Layout,
        profiles: list[Profile],
        options: ReadOptions,
        remembered: Columns | None,
        need_target: bool,
    ) -> None:
        self._layout = layout
        self._profiles = profiles
        self._need_target = need_target
        self._requested = options.columns
        self._keeps_empty = options.keeps_empty(remembered)
        self._is_new = remembered is None
        self._model = remembered or Columns()
        self._roles = _automatic_roles(remembered, self._requested)
        # The name or number that each role had in the training data, or None.
        self._remembered = {role: getattr(remembered, role, None) for role in self._roles}
        self._guessed: set[str] = set()
        self._by_number: set[str] = set()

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
            if role != "context" and role not in self._chosen and self._layout.find(role):
                index = self._layout.index_of(role, role)
                if self._deserves_name(index, role):
                    self._offer(role, index)

    def by_task_names(self) -> None:
        for role, name in self._model.usual.items():
            matches = self._layout.find(name)
            if matches and role in self._roles:
                self._offer(role, matches[0])

    def by_remembered_numbers(self) -> None:
        if not self._model.by_number:
            return
        width = self._layout.width
        numbers = {role: number for role, number in self._remembered.items() if isinstance(number, int)}
        # Half of a remembered pair would be worse than none: columns 2 and 3 of two would come out as 2 and 1.
        beyond = {role for role, number in numbers.items() if number > width}
        if beyond - {"features"} or (beyond and not self._need_target):
            return
        if any(self._profiles[number - 1].is_named_id for number in numbers.values() if number <= width):
            return  # The header says that this table has another layout.
        for role, number in numbers.items():
            if role not in beyond and self._offer(role, number - 1):
                self._by_number.add(role)

    def by_usual_pairs(self) -> None:
        if not self._reads_one_text():
            return
        names = self._layout.names
        for source, target in column_names.usual_pairs(names):
            if self._may_take("source", source) and self._may_take("target", target):
                self._guess("source", source)
                if "target" in self._roles:
                    self._guess("target", target)
                break

    def by_instruction(self) -> None:
        """Take an instruction that has an input for the source, whatever its target is called."""
        for index in filter(self._is_instruction, self._free()):
            if self._reads_one_text() and column_names.contexts(self._layout.names, index):
                self._guess("source", index)

    def join_context(self) -> None:
        """Join an instruction with its input, and a question with its passage, as the model's training data was."""
        source = self._chosen.get("source")
        if source is None or "context" not in self._roles or not self._reads_one_text():
            return
        if self._need_target and "target" not in self._chosen and len(self._free()) < 2:
            return
        is_instruction = self._is_instruction(source)
        was_trained_without = not self._is_new and self._model.context is None
        if was_trained_without and (not is_instruction or self._model.source == self._layout.label(source)):
            return
        for index in column_names.contexts(self._layout.names, source):
            if is_instruction or self._profiles[index].are_sentences:
                self._guess("context", index)

    def by_content(self, body: Sample) -> None:
        needs_features = self._model.features is not None
        if needs_features:
            self._guess_needed_features()
        # Tags are set aside if a source and a target remain without them. Otherwise they may be one of those.
        free = self._free()
        without_tags = [index for index in free if self._profiles[index].kind is not Kind.TAGS]
        sides = self._sides_among(without_tags)
        if without_tags != free and not self._are_pair_of_texts(self._chosen | sides):
            sides = self._sides_among(free)
        for role, index in sides.items():
            self._guess(role, index)
        if self._is_new and self._may_guess_features():
            self._guess_features(body)

    def finish(self) -> Choice:
        """Return the chosen columns, or raise an error if one that the model reads is missing."""
        file = self._layout.file
        if "source" not in self._chosen:
            raise SeqlensError(self._layout.missing_column_message("source"))
        if self._model.second_source is not None and "second_source" not in self._chosen:
            both = by_interface("--source A --source B", '`ReadOptions(source=["A", "B"])`')
            raise SeqlensError(
                f"This model reads two sources, and {file} has no column left for the second. "
                f"Add it, or choose both with {both}."
            )
        if self._model.features is not None and "features" not in self._chosen:
            raise SeqlensError(
                f"The model was trained with features (column {self._model.features}), and {file} has no such "
                f"column. Add it, or choose it with {reading_option('features')}."
            )
        if "second_source" not in self._chosen:  # Facts support the answer to a question, and there is none.
            self._chosen.pop("supports", None)
        return Choice(self._chosen, self._references(), frozenset(self._guessed), frozenset(self._by_number))

    def _offer(self, role: str, index: int) -> bool:
        """Give a column to a role, if the role has none yet and the column is free. Return whether it was given."""
        if role in self._chosen or index in self._chosen.values():
            return False
        self._chosen[role] = index
        return True

    def _guess(self, role: str, index: int) -> None:
        if self._offer(role, index):
            self._guessed.add(role)

    def _free(self) -> list[int]:
        return [index for index in self._layout.occupied if index not in self._chosen.values()]

    def _may_take(self, role: str, index: int) -> bool:
        if role in self._chosen:
            return self._chosen[role] == index
        if index not in self._free():
            return False
        return self._is_instruction(index) or not is_misnamed(self._profiles, index, role)

    def _reads_one_text(self) -> bool:
        return not (self._model.own_target or self._model.files or self._model.second_source is not None)

    def _is_instruction(self, index: int) -> bool:
        return index in column_names.columns_named(self._layout.names, ["instruction"])

    def _deserves_name(self, index: int, role: str) -> bool:
        """Return whether a column with a role's name has that role."""
        if role == "source":
            return not is_origin(self._profiles, index, self._need_target)
        if role == "features":
            return self._profiles[index].kind is not Kind.EMPTY or self._model.features is not None
        return role != "target" or not is_misnamed(self._profiles, index, role)

    def _sides_among(self, free: list[int]) -> dict[str, int]:
        """Return a column for each source and target that has none: the fittest of the `free`, from left to right."""
        wanted = ["source"]
        if self._model.second_source is not None:
            wanted.append("second_source")
        if "target" in self._roles:
            wanted.append("target")
        roles = [role for role in wanted if role not in self._chosen]
        candidates = self._on_open_side(free)
        if not self._need_target:
            candidates = [index for index in candidates if not self._profiles[index].is_named_id] or candidates

        sides = {}
        if self._model.files and "source" in roles and candidates:
            sides["source"] = self._likeliest_files(candidates)
            candidates.remove(sides["source"])
            roles.remove("source")
        ranked = sorted(candidates, key=lambda index: rank(self._layout, self._profiles, index, self._keeps_empty))
        best = sorted(ranked[: len(roles)])
        if "target" in roles and len(best) == len(roles):
            best = self._with_target_last(best, ranked)
        return sides | dict(zip(roles, best, strict=False))

    def _on_open_side(self, free: list[int]) -> list[int]:
        """Return the columns that stand before one named "target", or after one named "source".

        In "text, target" the source is plain, but in "id, source" or "target, remarks" a column is missing.
        """
        named = {role for role in self._chosen.keys() - self._requested.keys() if self._has_own_name(role)}
        if "target" in named:
            return [index for index in free if index < self._chosen["target"]]
        if "source" in named and "target" not in self._chosen:
            return [index for index in free if index > self._chosen["source"]]
        return list(free)

    def _has_own_name(self, role: str) -> bool:
        return self._chosen[role] in self._layout.find(role)

    def _likeliest_files(self, candidates: list[int]) -> int:
        """Return the column that names the pictures or clips. Without extensions, it is the first."""
        files = [index for index in candidates if self._profiles[index].kind is Kind.FILES]
        return (files or candidates)[0]

    def _with_target_last(self, best: list[int], ranked: list[int]) -> list[int]:
        """Return the sources and then the target. References and classes are the target wherever they stand.

        Args:
            best: As many columns as there are sides, from left to right.
            ranked: All the candidates, the fittest first.
        """
        profiles = self._profiles
        if any(profiles[index].are_references for index in best):
            return sorted(best, key=lambda index: profiles[index].are_references)
        classes = [index for index in best if profiles[index].is_class]
        if len(classes) > 1:
            return best
        sources = [index for index in best if index not in classes][: len(best) - 1]
        if "label" in (self._model.target, self._model.usual.get("target")):
            if not classes and profiles[best[-1]].recurs:  # There are too many labels to be known as such.
                return best
            classes = [index for index in ranked if index not in sources and profiles[index].is_class]
            classes.sort(key=lambda index: profiles[index].has_fractions)
        elif len(ranked) == len(best) or not all(profiles[index].are_sentences for index in sources):
            return best
        if not classes:
            return best
        return [*sources, classes[0]]

    def _are_pair_of_texts(self, sides: dict[str, int]) -> bool:
        """Return whether these columns make a source and a target, such as a lemma and its form."""
        if "source" not in sides or "target" not in sides:
            return False
        source = self._profiles[sides["source"]].kind
        target = self._profiles[sides["target"]].kind
        if source in (Kind.IDS, Kind.LANGUAGES):
            return False
        return target is Kind.TEXT or source is target is Kind.LABELS

    def _may_guess_features(self) -> bool:
        """Return whether tags may join the input. They may not where the user has said what the input is."""
        if "source" in self._requested or not self._chosen.keys() >= {"source", "target"}:
            return False
        is_reversed = "target" in self._requested and self._chosen["target"] < self._chosen["source"]
        return not is_reversed

    def _guess_features(self, body: Sample) -> None:
        source = self._chosen["source"]
        for index in self._free():
            profile = self._profiles[index]
            are_tags = profile.kind is Kind.TAGS
            if profile.filled < _MIN_FILLED_FEATURES or not (are_tags or profile.may_be_tags):
                continue
            # The tags of a word say how to inflect it. Those of a sentence may only describe it.
            is_plain = are_tags and not self._profiles[source].are_sentences
            if is_plain or Ambiguities(body, [source], self._chosen["target"]).told_apart_by(index):
                self._guess("features", index)

    def _guess_needed_features(self) -> None:
        """Find the features of a model that has them. Inputs without targets may all ask for the same form."""
        for index in self._free():
            profile = self._profiles[index]
            if profile.kind is Kind.TAGS or profile.may_be_tags or (profile.are_tags and not self._need_target):
                self._guess("features", index)

    def _references(self) -> list[int]:
        target = self._chosen.get("target")
        if target is None or target >= len(self._layout.names) or "target" in self._requested:
            return []
        was_chosen_alone = not self._model.more_references and self._model.target == self._layout.names[target]
        if was_chosen_alone:
            return []
        return [index for index in column_names.sibling_references(self._layout.names, target) if index in self._free()]


def _automatic_roles(remembered: Columns | None, requested: dict[str, str | int]) -> list[str]:
    """Return the roles that may take a column without being asked to: for a trained model, only those that it has."""
    unwanted = set()
    if "source" in requested:
        unwanted.add("context")
    if remembered is not None:
        if remembered.second_source is None:
            unwanted.update(["second_source", "supports"])
        if remembered.own_target or remembered.target is None:
            unwanted.add("target")
        if remembered.features is None:
            unwanted.add("features")
    return [role for role in ROLES if role not in unwanted]
