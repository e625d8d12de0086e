"""The response of a table: numbers, classes, or times with their events."""

from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from surefit.arrays import Floats
from surefit.checks import as_numbers
from surefit.design.cells import codes_of, count_labels, declared_order
from surefit.design.learning import in_declared_order, merged_spellings
from surefit.design.profile import LABELS, is_spoiled_numbers, profile_of
from surefit.design.table import Table, as_frame, listed, of_array, option
from surefit.design.text import BLANK, flags, label_of, parse_numbers
from surefit.design.vectors import aligned, finite_numbers, located
from surefit.errors import InputError, unknown
from surefit.families import Binomial, Cox, Family, Gaussian, MultiGaussian, for_classes
from surefit.families.cox import interval_fault

SURVIVAL_COLUMNS = {2: ("time", "event"), 3: ("start", "stop", "event")}
ONE_AND_TWO = "The event is coded 1 and 2, and was read as in R: 2 is an event, 1 is censored."


class Response(NamedTuple):
    family: Family
    values: Floats  # (n,), or (n, 2 or 3) for Cox, or (n, K) for K responses; NaN where missing
    names: tuple[str, ...]  # one for each of those columns
    is_named: bool  # they are columns of X
    classes: tuple[Any, ...] = ()  # if `values` are places among labels
    notes: tuple[str, ...] = ()

    @property
    def columns(self) -> Floats:
        return self.values.reshape(len(self.values), len(self.names))

    def held_by(self, table: Table, taken: set[str]) -> str | None:
        """A column of the table, outside `taken`, that has the response's name and values."""
        for name, values in zip(self.names, self.columns.T, strict=True):
            if name in table.positions and name not in taken and len(table):
                with suppress(InputError):  # a column that cannot be read so is another one
                    own = _classes(table, name)[0] if self.classes else finite_numbers(table, name)
                    forms = (
                        [own, 1 - own] if self.classes else [own, own - 1] if self.notes else [own]
                    )
                    if any(np.array_equal(values, one, equal_nan=True) for one in forms):
                        return name
        return None


def is_pair_of_names(y: Any) -> bool:
    return are_survival_names(y) and len(y) == 2


def are_survival_names(y: Any) -> bool:
    """Whether y could name a time and an event, or a start, a stop and an event."""
    is_short = isinstance(y, tuple | list) and len(y) in (2, 3)
    return is_short and all(isinstance(one, str) for one in y)


def is_structured(y: Any) -> bool:
    """As scikit-survival's y is: records of an event and a time."""
    return isinstance(y, np.ndarray) and len(y.dtype.names or ()) == 2


def is_zero_or_one(values: Any) -> bool:
    """Whether numbers hold nothing else, but for missing values."""
    return not ((values != 0) & (values != 1) & ~np.isnan(values)).any()


def is_binary(values: Any) -> bool:
    """Whether they hold both 0 and 1, and nothing else."""
    return is_zero_or_one(values) and bool((values == 0).any() and (values == 1).any())


def is_boolean(table: Table, name: str) -> bool:
    if name in table.numeric:
        return table.is_boolean(name)
    cells = table.cells(name)
    numbers, stray = cells.numbers()
    spelled = flags(text.lower() in ("true", "false") for text in cells.texts)
    return bool(spelled.any() and not stray.any() and np.isnan(numbers[~spelled]).all())


def _words(table: Table, name: str) -> dict[str, str]:
    """The class of each label of a column of text, in the order of the classes. Numbers have none,
    even with a few stray cells among them."""
    if name in table.numeric or profile_of(table, name).kind != LABELS:
        return {}
    levels = count_labels(table.cells(name), is_typed=False)
    levels.pop(BLANK, 0)
    is_text = parse_numbers(list(levels))[1].any()
    if not is_text or (len(levels) != 2 and is_spoiled_numbers(levels)):
        return {}
    counts, aliases = merged_spellings(levels) if len(levels) > 2 else (levels, {})
    classes = in_declared_order(counts, declared_order(table, name), aliases)
    return {label: label for label in classes} | aliases


def family_of_column(table: Table, name: str) -> Family:
    """Binomial or multinomial for a column of labels or Booleans, and otherwise Gaussian."""
    cells = None if name in table.numeric else table.cells(name)
    is_pair = cells is not None and cells.is_typed and len(cells.values) == 2
    if is_pair or is_boolean(table, name):
        return Binomial()
    return for_classes(len({*words.values()})) if (words := _words(table, name)) else Gaussian()


def _classes(table: Table, name: str) -> tuple[Floats, tuple[Any, ...]]:
    classes: tuple[Any, ...]
    if words := _words(table, name):
        classes = tuple(dict.fromkeys(words.values()))
        places = {label: k for k, label in enumerate(classes)}
        places = {label: places[one] for label, one in words.items()}
        codes = codes_of(table.cells(name), places)[0]
        return np.where(codes < 0, np.nan, codes), classes
    numbers = finite_numbers(table, name)
    distinct = np.unique(numbers[~np.isnan(numbers)])
    values = np.where(np.isnan(numbers), np.nan, np.searchsorted(distinct, numbers))
    kind = bool if is_boolean(table, name) else float if (distinct % 1).any() else int
    classes, order = tuple(map(kind, distinct.tolist())), declared_order(table, name)
    present = [label for label in order if label in map(label_of, classes)]
    if len(classes) == 2 and present[:1] == [label_of(classes[1])]:
        return 1 - values, classes[::-1]
    return values, classes


def _two_classes(table: Table, name: str, positive: Any) -> tuple[Floats, tuple[Any, ...]]:
    """1 for the second class: the positive one, or the later in declared or sorted order."""
    values, classes = _classes(table, name)
    if len(classes) > 2:
        raise InputError(
            f"The response {name!r} has {len(classes):,} classes ({listed(map(repr, classes), 5)}),"
            " but the binomial family needs exactly two. Merge classes, or use multinomial. For "
            "successes out of trials, give `trials`; for a measurement, give numbers and name no "
            "family."
        )
    if len(classes) == 1:
        raise InputError(
            f"The response {name!r} has 1 class ({classes[0]!r}), but the binomial family needs "
            "exactly two. If a blank is the other class, fill it in."
        )
    labels = [label_of(one) for one in classes]
    if positive is None or labels[1:] == [label_of(positive)]:
        return values, classes
    if label_of(positive) not in labels:
        raise unknown("positive_class", positive, labels)
    return 1 - values, classes[::-1]


def refusal(table: Table, name: str, values: Floats, row: int, rule: str) -> InputError:
    return InputError(f"Column {name!r} is {values[row]:g} at {table.place(row)}. {rule}.")


def _require_support(table: Table, name: str, values: Floats, family: Family) -> None:
    if (fault := family.fault(values)) is not None:
        raise refusal(table, name, values, *fault)


def _time_and_event(y: Any) -> Table:
    if is_structured(y):
        names = sorted(y.dtype.names, key=lambda name: y.dtype[name].kind == "b")
        return of_array(np.column_stack([y[name] for name in names]).astype(float), names)
    frame = as_frame(y)
    if frame is None and np.ndim(y) == 2 and np.shape(y)[1] in SURVIVAL_COLUMNS:
        frame = of_array(as_numbers("y", y), SURVIVAL_COLUMNS[np.shape(y)[1]])
    if frame is None or len(frame.names) not in SURVIVAL_COLUMNS:
        raise InputError(
            "The cox family needs a time and an event for each row, or a start, a stop and an "
            "event. Give y as those two columns or three, or their names; in the command, add "
            "--event."
        )
    return frame


def has_intervals(y: Any, table: Table | None = None) -> bool:
    """Whether three columns are a start, a stop and an event, rather than three measurements: the
    last has two values at most, and the second is mostly above the first."""
    with suppress(InputError):
        if table is not None and are_survival_names(y):
            own, names = table, tuple(map(table.find, y))
        elif getattr(y, "shape", ())[1:] == (3,):
            names = (own := _time_and_event(y)).names
        else:
            return False
        if len(names) == 3 and len(_classes(own, names[2])[1]) <= 2:
            starts, stops = (finite_numbers(own, name) for name in names[:2])
            return bool(np.sum(stops > starts) > 2 * np.sum(stops < starts))
    return False


def _survival(table: Table, y: Any, family: Family, positive: Any) -> Response:
    own = table if are_survival_names(y) else aligned(table, "y", _time_and_event(y))
    names = tuple(map(table.find, y)) if own is table else own.names
    *starts, time = (finite_numbers(own, name) for name in names[:-1])
    notes = tuple[str, ...]()
    if (time < 0).any():
        raise refusal(own, names[-2], time, int((time < 0).argmax()), "A time cannot be negative")
    if starts and (fault := interval_fault(starts[0], time)):
        raise refusal(own, names[-2], time, *fault)
    if positive is None and (words := _words(own, names[-1])):
        raise InputError(
            f"The event {names[-1]!r} holds the labels {listed(map(repr, words), 5)}. Name the one "
            f"that is an event, as in {option('positive_class', list(words)[-1])}."
        )
    if positive is not None:
        event = _two_classes(own, names[-1], positive)[0]
    elif ((event := finite_numbers(own, names[-1])) == 2).any() and is_zero_or_one(event - 1):
        event, notes = event - 1, (ONE_AND_TWO,)
    _require_support(own, names[-1], event, family)
    return Response(
        family, np.column_stack([*starts, time, event]), names, own is table, notes=notes
    )


def has_several(y: Any, family: Family | None, table: Table | None = None) -> bool:
    """Whether y is several measurements. Two columns alone could be a time and an event."""
    if family is not None and not family.is_quadratic:
        return family.n_outputs > 1 and not family.n_classes
    if isinstance(y, tuple | list) and y and all(isinstance(one, str) for one in y):
        width = len(y) * (table is not None and len(y) != len(table) and bool(table.match(y[0])))
    else:
        shape = getattr(y, "shape", None) or np.array(y, object).shape
        width = shape[1] if len(shape) == 2 else 0
    return bool(width > 1 + (family is None))


def _several(table: Table, y: Any) -> Response:
    y = [y] if isinstance(y, str) else y
    if isinstance(y, tuple | list) and all(isinstance(one, str) for one in y):
        own, names = table, tuple(map(table.find, y))
    else:
        if (frame := as_frame(y)) is None:
            values = MultiGaussian().read(y).targets
            frame = of_array(values, [f"y{k}" for k in range(values.shape[1])])
        own, names = aligned(table, "y", frame), frame.names
    if len(set(names)) < len(names):
        raise InputError(f"y names a response twice: {listed(map(repr, names))}.")
    values = np.column_stack([finite_numbers(own, name) for name in names])
    return Response(MultiGaussian(len(names)), values, names, own is table)


def response_of(table: Table, y: Any, family: Family | None, positive: Any = None) -> Response:
    """With no family named, two labels or 0 and 1 mean binomial, and times with events Cox."""
    if y is None:
        raise InputError("y is missing. Give the response's column name, or its values.")
    if family is None and (
        has_intervals(y, table)
        or (positive is not None and are_survival_names(y) and len(y) != len(table))
    ):
        family = Cox()
    if has_several(y, family, table) and positive is None:
        return _several(table, y)
    is_pair = is_structured(y) or (is_pair_of_names(y) and len(table) != 2)
    if is_pair if family is None else family.n_columns == 2:
        return _survival(table, y, family or Cox(), positive)
    if family is not None and (is_pair or has_intervals(y, table)):
        raise InputError(
            f"The {family.name} family takes one response column. A time and an event belong to "
            "the cox family, and several responses to the gaussian family."
        )
    own, name = located(table, "y", y, as_labels=family is None or family.n_classes > 0)
    named, family = family, family or family_of_column(own, name)
    if not family.n_classes:
        values = finite_numbers(own, name)
        if named or not (is_binary(values) or positive is not None):
            if positive is not None:
                raise InputError(
                    f"positive_class is for two classes, not the {family.name} family."
                )
            _require_support(own, name, values, family)
            return Response(family, values, (name,), own is table)
        family = Binomial()
    if family.n_outputs > 1 and positive is not None:
        raise InputError(f"positive_class is for two classes, and {name!r} is {family.name}.")
    values, classes = (
        _classes(own, name) if family.n_outputs > 1 else _two_classes(own, name, positive)
    )
    return Response(family, values, (name,), own is table, classes)
